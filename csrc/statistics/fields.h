// The running values that a slot may keep. A field holds one or two numbers, and says how a term
// changes them. Those that can be merged say how, and then threads may share out the entries.
#pragma once

#include <cmath>

#include "index.h"
#include "reduce/reducers.h"

namespace stridewise {

struct Nothing {};

template <class A, class B = Nothing>
struct Held {
  A a;
  B b;
};

// What a field may know of an entry beside its term.
struct Arrival {
  Size entry;
  Size count;  // the slot's terms so far, this one included, if the field asks for it
  bool alone;  // the term is alone in its row, so there is no loop over columns to vectorise
};

template <class TermType, class A, class B = Nothing>
struct Field {
  using Term = TermType;
  using State = Held<A, B>;
  static constexpr bool mergeable = false, needs_count = false, reads_terms = true;
  static constexpr bool merge_rounds = false;  // the result depends on where the entries were cut
  static constexpr bool passes_nan = false;    // a NaN changes nothing, so it need not be diverted
  // Whether a record of only this field, or of it and a count, is common enough for an unrolled
  // loop. Those take long to compile.
  static constexpr bool common_alone = false, common_with_count = false;
  static bool keeps_a(Arrival) { return false; }  // if true, `a` is unchanged and is not stored
};

// For a record that has only its count.
struct Counting : Field<double, Nothing> {
  static constexpr bool common_with_count = true;
  static constexpr bool mergeable = true, reads_terms = false;
  static State add(State held, double, Arrival) { return held; }
  static State merge(State held, State) { return held; }
};

// A running sum or product: R is Sum or Prod.
template <class T, template <class> class R>
struct Running : Field<T, T> {
  static constexpr bool common_alone = !is_complex<T> && std::is_same_v<R<T>, Sum<T>>,
                        common_with_count = common_alone;
  // Two products may overflow and underflow where the whole would do neither.
  static constexpr bool mergeable = std::is_integral_v<T> || std::is_same_v<R<T>, Sum<T>>;
  static constexpr bool merge_rounds = !std::is_integral_v<T>;
  static Held<T> add(Held<T> held, T x, Arrival) { return {R<T>::apply(held.a, x), {}}; }
  static Held<T> merge(Held<T> held, Held<T> later) { return add(held, later.a, {}); }
};

template <class T>
struct SumOfNumbers : Field<T, T> {
  static constexpr bool common_alone = true;
  static constexpr bool passes_nan = true, mergeable = true, merge_rounds = true;
  static Held<T> merge(Held<T> held, Held<T> later) { return {held.a + later.a, {}}; }
  static Held<T> add(Held<T> held, T x, Arrival arrival) {
    if (!arrival.alone) return {held.a + (x == x ? x : 0), {}};
    Vector<T, 16> lanes{x};  // on a scalar, GCC would make the choice a branch
    return {held.a + (lanes == lanes ? lanes : 0)[0], {}};
  }
};

// A sum of single-precision terms, and beside it the same in double precision.
template <class T, class Wide>
struct TwoSums : Field<T, T, Wide> {
  static constexpr bool common_with_count = !is_complex<T>;
  static Held<T, Wide> add(Held<T, Wide> held, T x, Arrival) {
    if constexpr (is_complex<T>) {
      return {held.a + x, held.b + Wide(x.real, x.imag)};
    } else {
      return {held.a + x, held.b + x};
    }
  }
};

// 128 bits, which no number of 64-bit terms can overflow.
template <class T>
struct LongSum : Field<T, std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>> {
  using State = typename LongSum::Field::State;
  static constexpr bool mergeable = true;
  static State add(State held, T x, Arrival) { return {held.a + x, {}}; }
  static State merge(State held, State later) { return {held.a + later.a, {}}; }
};

template <class T, bool Largest, bool MeetsNaN>
struct Best : Field<T, T> {
  static constexpr bool common_with_count = std::is_integral_v<T>;
  static constexpr bool mergeable = true;
  static Held<T> add(Held<T> held, T x, Arrival arrival) {
    if (MeetsNaN && arrival.alone) return {Extreme<T, Largest>::apply(held.a, x), {}};
    T better = (Largest ? x > held.a : x < held.a) ? x : held.a;
    return {MeetsNaN && x != x ? x : better, {}};
  }
  static Held<T> merge(Held<T> held, Held<T> later) { return add(held, later.a, {0, 0, true}); }
};

// Like Best, for floats with no count beside them, which keeps the records of many slots small. An
// empty slot holds a signalling NaN, and any NaN that arrives is made quiet.
template <class T, bool Largest, bool MeetsNaN>
struct BestOrEmpty : Field<T, T> {
  static constexpr bool common_alone = true;
  using Bits = std::conditional_t<size_of<T> == 4, std::int32_t, std::int64_t>;
  static constexpr bool mergeable = true, passes_nan = !MeetsNaN;
  static constexpr Bits empty = size_of<T> == 4 ? 0x7f800001 : 0x7ff0000000000001;

  template <class V, class Mask>
  static V better(V held, V x) {
    auto wins = (Largest ? x > held : x < held) | (bit_cast<Mask>(held) == empty);
    return x != x ? (MeetsNaN ? x + x : held) : wins ? x : held;
  }
  static Held<T> add(Held<T> held, T x, Arrival arrival) {
    using Lanes = Vector<T, 16>;  // on scalars, GCC would make the choices branches
    if (arrival.alone) return {better<Lanes, Vector<Bits, 16>>(Lanes{held.a}, Lanes{x})[0], {}};
    return {better<T, Bits>(held.a, x), {}};
  }
  static bool is_empty(Held<T> held) { return bit_cast<Bits>(held.a) == empty; }
  static Held<T> merge(Held<T> held, Held<T> later) {
    return is_empty(later) ? held : add(held, later.a, {0, 0, true});
  }
};

// The best term, and the first entry that brought it or -1.
template <class T, bool Largest>
struct Winner : Field<T, T, Size> {
  using State = Held<T, Size>;
  static constexpr bool mergeable = true;
  static State add(State held, T x, Arrival arrival) {
    bool wins = Extreme<T, Largest>::beats(x, held.a) | (held.b < 0);
    return {wins ? x : held.a, wins ? arrival.entry : held.b};
  }
  static State merge(State held, State later) {
    return later.b < 0 ? held : add(held, later.a, {later.b, 0, true});
  }
};

// One bit says that some term was zero, and the other that some term was not.
template <class T>
struct Truths : Field<T, Size> {
  static constexpr bool mergeable = true;
  static constexpr Size some_false = 1, some_true = 2;
  static Held<Size> add(Held<Size> held, T x, Arrival) {
    if constexpr (is_complex<T>) {
      return {held.a | (x.real != 0 || x.imag != 0 ? some_true : some_false), {}};
    } else {
      return {held.a | (x != 0 ? some_true : some_false), {}};
    }
  }
  static Held<Size> merge(Held<Size> held, Held<Size> later) { return {held.a | later.a, {}}; }
};

// The number of the first or last entry, or -1.
template <bool First>
struct End : Field<double, Size> {
  static constexpr bool common_alone = true;
  static constexpr bool mergeable = true, reads_terms = false;
  static State add(State held, double, Arrival arrival) {
    return {First ? Size(std::min<std::uint64_t>(held.a, arrival.entry)) : arrival.entry, {}};
  }
  static State merge(State held, State later) {
    return First ? add(held, {}, {later.a, 0, true}) : State{std::max(held.a, later.a), {}};
  }
};

struct Moments {
  double sum, squares;
};

// A centre, and the sums of the terms' distances from it and of their squares. The centre is the
// first term, and now and then moves to the mean so far. So it stays near enough to the mean that
// no large numbers cancel, and most terms need no division.
struct Deviations : Field<double, double, Moments> {
  static constexpr bool common_with_count = true;
  static constexpr bool needs_count = true, mergeable = true, merge_rounds = true;
  static constexpr Size terms_a_move = 256;

  static bool keeps_a(Arrival arrival) { return (arrival.count & (terms_a_move - 1)) != 1; }
  static State add(State held, double x, Arrival arrival) {
    double distance = x - held.a, sum = held.b.sum + distance;
    double squares = held.b.squares + distance * distance;
    if (keeps_a(arrival)) return {held.a, {sum, squares}};
    if (arrival.count == 1) return {x, {x - x, 0}};  // an infinity leaves a NaN
    return about(held.a + sum / arrival.count, {held.a, {sum, squares}}, arrival.count);
  }
  // The same terms, about another centre.
  static State about(double centre, State held, Size count) {
    auto [sum, squares] = held.b;
    double shift = centre - held.a, rest = sum - count * shift;
    return {centre, {rest, std::isinf(squares) ? squares : squares - shift * (sum + rest)}};
  }
  static State merge(State held, Size count, State later, Size later_count) {
    if (count == 0 || later_count == 0) return count == 0 ? later : held;
    const double all = count + later_count;
    const double mean =
        held.a + (later.a - held.a) * (later_count / all) + (held.b.sum / all + later.b.sum / all);
    const Moments x = about(mean, held, count).b, y = about(mean, later, later_count).b;
    return {mean, {x.sum + y.sum, x.squares + y.squares}};
  }
  // The sum of the squared distances from the mean.
  static double squares(State held, Size count) {
    // Finite terms may have squares that overflow. Only an infinite term makes a variance NaN.
    if (std::isinf(held.b.squares) && std::isfinite(held.b.sum)) return held.b.squares;
    double squares = held.b.squares - held.b.sum * (held.b.sum / count);
    return squares < 0 ? 0 : squares;
  }
};

// The first term, and the Deviations of the distances from it. A double cannot hold every 64-bit
// integer, but it holds their distances exactly whenever those are small enough to matter.
template <class T>
struct IntegerDeviations : Field<T, T, Deviations::State> {
  using State = Held<T, Deviations::State>;
  static constexpr bool needs_count = true;

  static State add(State held, T x, Arrival arrival) {
    T first = arrival.count == 1 ? x : held.a;
    std::uint64_t above = std::uint64_t(x) - std::uint64_t(first);
    return {first, Deviations::add(held.b, x < first ? -double(-above) : double(above), arrival)};
  }
};

using Pair = Vector<double, 16>;

struct Overview {
  Pair moments;
  Pair extremes;  // the least term, and minus the greatest
  Pair sums;      // in double precision, and in the terms' own
};

// Deviations, both extremes and the sums for a mean, which are often wanted together. With a count
// they fill one cache line, and one loop over them takes half the time of a loop for each. The
// terms are Ts, though given as doubles.
template <class T>
struct Summary : Field<double, double, Overview> {
  static constexpr bool common_with_count = true;
  static constexpr bool needs_count = true, mergeable = true, merge_rounds = true;

  static bool keeps_a(Arrival arrival) { return Deviations::keeps_a(arrival); }
  static Deviations::State deviations(const State& held) {
    return {held.a, {held.b.moments[0], held.b.moments[1]}};
  }
  [[gnu::always_inline]] static State add(const State& held, double x, Arrival arrival) {
    auto [centre, moments] = Deviations::add(deviations(held), x, arrival);
    Pair both{x, -x}, least = both < held.b.extremes ? both : held.b.extremes;
    Pair sums = held.b.sums + x;
    if (!std::is_same_v<T, double>) sums[1] = T(held.b.sums[1]) + T(x);
    return {centre, {Pair{moments.sum, moments.squares}, both != both ? both : least, sums}};
  }
  static State merge(const State& held, Size count, const State& later, Size later_count) {
    auto [centre, moments] =
        Deviations::merge(deviations(held), count, deviations(later), later_count);
    Pair both = later.b.extremes, least = both < held.b.extremes ? both : held.b.extremes;
    Pair sums = held.b.sums + later.b.sums;
    sums[1] = T(held.b.sums[1]) + T(later.b.sums[1]);
    return {centre, {Pair{moments.sum, moments.squares}, both != both ? both : least, sums}};
  }
};

// e^x = 2^n * e^r with |r| <= ln(2) / 2, and e^r by its Taylor series, so that a loop vectorises.
// The result is only ever added to 1 or more, so a very negative x can be clamped.
inline double small_power(double x) {
  constexpr double rounder = 0x1.8p52, ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
  x = x < -700 ? -700 : x;
  double shifted = x * 0x1.71547652b82fep0 + rounder, n = shifted - rounder;
  double r = x - n * ln2_high - n * ln2_low, square = r * r;
  // The odd and even powers are summed apart, which halves the wait for each.
  double odd = 1 / 6227020800.0, even = 1 / 479001600.0;
  for (double factorial : {39916800, 362880, 5040, 120, 6, 1}) odd = odd * square + 1 / factorial;
  for (double factorial : {3628800, 40320, 720, 24, 2, 1}) even = even * square + 1 / factorial;
  return (even + odd * r) * bit_cast<double>((bit_cast<std::uint64_t>(shifted) + 1023) << 52);
}

// The largest term so far, and the sum of each e^(term - largest).
struct Powers : Field<double, double, double> {
  static State add(State held, double x, Arrival) {
    double rise = x == held.a ? 0 : x - held.a;  // two infinities have no difference
    double power = small_power(-std::fabs(rise));
    bool higher = rise > 0;
    return {higher ? x : held.a, held.b * (higher ? power : 1) + (higher ? 1 : power)};
  }
};

}  // namespace stridewise
