#include "statistics/formulas.h"

#include <algorithm>

#include "settings.h"
#include "statistics/terms.h"

namespace stridewise {
namespace {

template <class Value, class Out>
constexpr bool is_same_kind =
    is_complex<Value> == is_complex<Out> && std::is_integral_v<Value> == std::is_integral_v<Out> &&
    (!std::is_integral_v<Out> || std::is_signed_v<Value> == std::is_signed_v<Out>);

template <class T>
using Wide = std::conditional_t<is_complex<T>, Complex<double>, double>;

template <class T>
T quotient(T sum, T weight) {
  if constexpr (is_complex<T>) {
    double norm = weight.real * weight.real + weight.imag * weight.imag;
    return sum * T(weight.real / norm, -weight.imag / norm);
  } else {
    return sum / weight;
  }
}

// The mean from the sum in its own precision, or from the wide sum for more than `most` terms.
template <class T>
T mean_of_either(T sum, Wide<T> wide_sum, Size count, Size most) {
  return count > most ? number_as<T>(mean_of(wide_sum, count)) : mean_of(sum, count);
}

// Stores results as an output's dtype. The usual dtypes need no call.
template <class Result>
class Storer {
 public:
  explicit Storer(DType dtype) : as_float32_(dtype == DType::float32) {
    with_number_type(dtype, [&](auto zero) {
      using Out = decltype(zero);
      require(is_same_kind<Result, Out>, "statistics: an output is of the wrong kind");
      if constexpr (is_same_kind<Result, Out> && !std::is_same_v<Result, Out>) {
        convert_ = [](char* to, Result x) { store(to, number_as<Out>(x)); };
      }
    });
  }
  [[gnu::always_inline]] void operator()(char* to, Result x) const {
    if constexpr (std::is_same_v<Result, double>) {
      if (as_float32_) return store(to, float(x));
    }
    convert_ ? convert_(to, x) : store(to, x);
  }

 private:
  bool as_float32_;
  void (*convert_)(char* to, Result x) = nullptr;
};

// Adds one output, and the fields that it needs, to a record.
class Formula {
 public:
  Formula(const Statistics& call, const Output& output, RecordFormat& format)
      : call_(call), output_(output), format_(format) {}

  // Reads the statistic from the combined Summary field, if that field covers it.
  template <class T>
  void add_from_summary() {
    using F = Summary<T>;
    const double worst = Extreme<double, false>::identity();
    auto held = format_.keep<F>(Input::wide_terms, {0, {Pair{}, Pair{worst, worst}, Pair{}}});
    format_.keep_count(size_of<Size>);
    switch (output_.statistic) {
      case Statistic::sum:
        return write([=](const Cell& cell) { return T(held(cell).b.sums[1]); });
      case Statistic::total:
        return write([=](const Cell& cell) { return held(cell).b.sums[0]; });
      case Statistic::mean:
        return write([=](const Cell& cell) { return mean_of(held(cell).b.sums[0], cell.count()); });
      case Statistic::min:
        return write([=](const Cell& cell) { return T(held(cell).b.extremes[0]); });
      case Statistic::max:
        return write([=](const Cell& cell) { return T(-held(cell).b.extremes[1]); });
      case Statistic::var:
      case Statistic::std:
        return write_variance([=](const Cell& cell) { return F::deviations(held(cell)); });
      default:
        return add();
    }
  }

  void add() {
    auto typed = [&](auto body) { with_term_type(call_.dtype, body); };
    switch (output_.statistic) {
      case Statistic::count:
        keep_count();
        return write_numbers([](const Cell& cell) { return cell.count(); });
      case Statistic::sum:
        return typed([&](auto zero) { sum<decltype(zero)>(); });
      case Statistic::prod:
        return typed([&](auto zero) { product<decltype(zero)>(); });
      case Statistic::total:
        return typed([&](auto zero) { total<Wide<decltype(zero)>>(); });
      case Statistic::mean:
        return typed([&](auto zero) { mean<decltype(zero)>(); });
      case Statistic::max:
      case Statistic::arg_max:
        return typed([&](auto zero) { extreme<decltype(zero), true>(); });
      case Statistic::min:
      case Statistic::arg_min:
        return typed([&](auto zero) { extreme<decltype(zero), false>(); });
      case Statistic::var:
      case Statistic::std:
      case Statistic::centre:
      case Statistic::offset:
        return variance();
      case Statistic::logsumexp:
        return logsumexp();
      case Statistic::average:
        return typed([&](auto zero) { average<Wide<decltype(zero)>>(); });
      case Statistic::any:
      case Statistic::all:
        return typed([&](auto zero) { truth<Wide<decltype(zero)>>(); });
      case Statistic::first:
        return end<true>();
      case Statistic::last:
        return end<false>();
    }
    throw std::invalid_argument("statistics: unknown statistic");
  }

 private:
  // A wide count keeps the fields aligned, which matters more than size while all fit the cache.
  void keep_count() {
    Size most = 1 + call_.index.shape[call_.index.ndim == 1 ? 0 : call_.dim];
    bool near = output_.array.size() < settings.cache / cache_line;
    format_.keep_count(near || most >> 32 ? 8 : 4);
  }

  // Adding to -0.0 changes nothing, so a start is taken up with its very bits.
  template <class T>
  T zero() const {
    if constexpr (is_complex<T>) return call_.start ? T(-0.0, -0.0) : T(0);
    return call_.start ? T(-0.0) : T(0);
  }

  template <class T>
  void sum() {
    if constexpr (std::is_floating_point_v<T>) {
      if (call_.missing == Missing::nan && call_.outputs.size() == 1 && call_.fills_with_zero) {
        auto held = format_.keep<SumOfNumbers<T>>(Input::terms, {0, {}});
        return write([=](const Cell& cell) { return held(cell).a; }, true);
      }
    }
    using W = Wrapping<T>;
    auto held = format_.keep<Running<W, Sum>>(Input::terms, {zero<W>(), {}});
    write([=](const Cell& cell) { return T(held(cell).a); }, call_.fills_with_zero);
  }

  template <class T>
  void product() {
    using W = Wrapping<T>;
    auto held = format_.keep<Running<W, Prod>>(Input::terms, {W(1), {}});
    write([=](const Cell& cell) { return T(held(cell).a); });
  }

  template <class T>
  void total() {
    auto held = format_.keep<Running<T, Sum>>(Input::wide_terms, {T(0), {}});
    write([=](const Cell& cell) { return held(cell).a; }, call_.fills_with_zero);
  }

  template <class T>
  void mean() {
    if constexpr (std::is_integral_v<T>) {
      auto held = format_.keep<LongSum<T>>(Input::terms, {});
      write([=](const Cell& cell) {
        auto sum = held(cell).a;
        if (T(sum) == sum) return mean_of(T(sum), cell.count());  // a far quicker division
        auto mean = sum / cell.count();
        return T(mean - (mean * cell.count() > sum));
      });
    } else if constexpr (std::is_same_v<T, Wide<T>>) {
      auto held = format_.keep<Running<T, Sum>>(Input::terms, {zero<T>(), {}});
      write([=](const Cell& cell) { return mean_of(held(cell).a, cell.count()); });
    } else if (call_.most_serial == 0) {
      auto held = format_.keep<Running<Wide<T>, Sum>>(Input::wide_terms, {zero<Wide<T>>(), {}});
      write([=](const Cell& cell) { return mean_of(held(cell).a, cell.count()); });
    } else {
      auto held = format_.keep<TwoSums<T, Wide<T>>>(Input::terms, {zero<T>(), zero<Wide<T>>()});
      write([=, most = call_.most_serial + bool(call_.start)](const Cell& cell) {
        return mean_of_either(held(cell).a, held(cell).b, cell.count(), most);
      });
    }
  }

  template <class T>
  Input compared() const {
    return std::is_integral_v<T> && call_.weight ? Input::wrapped_terms : Input::terms;
  }

  template <class T, bool Largest>
  void extreme() {
    if constexpr (is_complex<T>) {
      throw std::invalid_argument("statistics: complex numbers have no order");
    } else {
      const T worst = Extreme<T, Largest>::identity();
      if (output_.statistic == Statistic::arg_max || output_.statistic == Statistic::arg_min) {
        auto held = format_.keep<Winner<T, Largest>>(compared<T>(), {worst, -1});
        write_numbers([=](const Cell& cell) { return held(cell).b; });
      } else if (std::is_integral_v<T> || call_.missing == Missing::nan) {
        best<T, Largest, false>();
      } else if constexpr (!std::is_integral_v<T>) {
        best<T, Largest, true>();
      }
    }
  }

  template <class T, bool Largest, bool MeetsNaN>
  void best() {
    if constexpr (std::is_floating_point_v<T>) {
      if (call_.outputs.size() == 1) {
        using F = BestOrEmpty<T, Largest, MeetsNaN>;
        auto held = format_.keep<F>(Input::terms, {bit_cast<T>(F::empty), {}});
        return write_where([=](const Cell& cell) { return !F::is_empty(held(cell)); },
                           [=](const Cell& cell) { return held(cell).a; });
      }
    }
    const T worst = Extreme<T, Largest>::identity();
    auto held = format_.keep<Best<T, Largest, MeetsNaN>>(compared<T>(), {worst, {}});
    write([=](const Cell& cell) { return held(cell).a; });
  }

  void variance() {
    require(wide_dtype(call_.dtype) == DType::float64, "statistics: a variance is of real numbers");
    if (!call_.weight && call_.dtype == DType::int64) return integer_variance<std::int64_t>();
    if (!call_.weight && call_.dtype == DType::uint64) return integer_variance<std::uint64_t>();
    auto held = format_.keep<Deviations>(Input::wide_terms, {});
    if (output_.statistic == Statistic::centre) {
      return write([=](const Cell& cell) { return held(cell).a; });
    }
    if (output_.statistic == Statistic::offset) {
      return write([=](const Cell& cell) { return held(cell).b.sum / cell.count(); });
    }
    write_variance(held);
  }

  template <class T>
  void integer_variance() {
    auto held = format_.keep<IntegerDeviations<T>>(Input::terms, {});
    if (output_.statistic == Statistic::centre) {
      return write([=](const Cell& cell) { return double(held(cell).a); });
    }
    if (output_.statistic == Statistic::offset) {
      return write([=](const Cell& cell) {
        auto [first, deviations] = held(cell);
        double rounded_away = double(__int128(first) - __int128(double(first)));
        return rounded_away + deviations.a + deviations.b.sum / cell.count();
      });
    }
    write_variance([=](const Cell& cell) { return held(cell).b; });
  }

  template <class State>
  void write_variance(State held) {
    bool root = output_.statistic == Statistic::std;
    write([=, correction = call_.correction](const Cell& cell) {
      double freedom = cell.count() - correction;
      double variance =
          freedom > 0 ? Deviations::squares(held(cell), cell.count()) / freedom : std::nan("");
      return root ? std::sqrt(variance) : variance;
    });
  }

  void logsumexp() {
    require(wide_dtype(call_.dtype) == DType::float64, "statistics: powers are of real numbers");
    auto held = format_.keep<Powers>(Input::wide_terms, {Extreme<double, true>::identity(), 0});
    write([=](const Cell& cell) { return held(cell).a + std::log(held(cell).b); });
  }

  template <class T>
  void average() {
    auto sum = format_.keep<Running<T, Sum>>(Input::wide_terms, {T(0), {}});
    if (!call_.weight) {
      return write([=](const Cell& cell) { return mean_of(sum(cell).a, cell.count()); });
    }
    auto weight = format_.keep<Running<T, Sum>>(Input::wide_weights, {T(0), {}});
    write([=](const Cell& cell) { return quotient(sum(cell).a, weight(cell).a); });
  }

  template <class T>
  void truth() {
    using F = Truths<T>;
    auto held = format_.keep<F>(Input::wide_terms, {0, {}});  // in which no product wraps
    write_where(
        [=](const Cell& cell) { return held(cell).a != 0; },
        [=, all = output_.statistic == Statistic::all](const Cell& cell) {
          return std::uint8_t(all ? held(cell).a == F::some_true : held(cell).a >= F::some_true);
        });
  }

  template <bool First>
  void end() {
    auto held = format_.keep<End<First>>(Input::nothing, {-1, {}});
    write_numbers([=](const Cell& cell) { return held(cell).a; });
  }

  template <class Value>
  void write_numbers(Value value) {
    require(output_.array.dtype == DType::int64, "statistics: counts and entries are int64");
    format_.add([=, out = output_.array.data](const Records& table, const Patch& patch) {
      for_each_cell(table, patch, [=](const Cell& cell, Size element) {
        store<Size>(out + element * size_of<Size>, value(cell));
      });
    });
  }

  // Writes value(cell) for the slots that have entries. With `everywhere`, no count is needed.
  template <class Value>
  void write(Value value, bool everywhere = false) {
    if (!everywhere) keep_count();
    const Size fewest = 1 + bool(call_.start);
    write_where([=](const Cell& cell) { return everywhere || cell.count() >= fewest; }, value);
  }

  template <class Wanted, class Value>
  void write_where(Wanted wanted, Value value) {
    using Result = std::invoke_result_t<Value, Cell>;
    const bool zeroes = call_.fills_with_zero;
    const Array& array = output_.array;
    const Storer<Result> storer(array.dtype);
    format_.add(
        [=, out = array.data, itemsize = array.itemsize](const Records& table, const Patch& patch) {
          for_each_cell(table, patch, [=](const Cell& cell, Size element) {
            const bool is_wanted = wanted(cell);
            if (is_wanted || zeroes)
              storer(out + element * itemsize, is_wanted ? value(cell) : Result(0));
          });
        });
  }

  const Statistics& call_;
  const Output& output_;
  RecordFormat& format_;
};

// Whether it pays to keep a Summary, and its terms are what each field would read.
bool wants_summary(const Statistics& call, Size width) {
  auto wants = [&](Statistic one, Statistic other) {
    return std::any_of(call.outputs.begin(), call.outputs.end(), [=](const Output& output) {
      return output.statistic == one || output.statistic == other;
    });
  };
  bool unrounded = !call.weight && call.source.dtype == call.dtype;
  return width == 1 && unrounded && wants(Statistic::var, Statistic::std) &&
         wants(Statistic::min, Statistic::max);
}

}  // namespace

RecordFormat format_for(const Statistics& call, Size width) {
  bool real = wide_dtype(call.dtype) == DType::float64;
  RecordFormat format(call.missing == Missing::nan && real && width == 1 && !call.mask &&
                      !call.weight);
  const bool summarised = wants_summary(call, width);
  for (const Output& output : call.outputs) {
    Formula formula(call, output, format);
    if (summarised && call.dtype == DType::float32) {
      formula.add_from_summary<float>();
    } else if (summarised && call.dtype == DType::float64) {
      formula.add_from_summary<double>();
    } else {
      formula.add();
    }
  }
  if (!format.has_fields()) format.keep<Counting>(Input::nothing, {});
  return format;
}

}  // namespace stridewise
