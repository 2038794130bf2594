// Records in memory, and the loops that apply a field to them.
#pragma once

#include "index.h"
#include "reduce/rows.h"
#include "statistics/fields.h"

// Marks a loop whose iterations touch different memory. Clang checks for that at run time instead.
#ifdef __clang__
#define STRIDEWISE_INDEPENDENT
#else
#define STRIDEWISE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace stridewise {

// A record is a count, if one is kept, and then each number of each field for `lanes` columns side
// by side. A field's place is the bytes that come before it for one lane.
struct Records {
  char* data;
  Size step;
  Size lanes;
  Size count_bytes;  // 0, 4 or 8

  Records from(Size record) const { return {data + record * step, step, lanes, count_bytes}; }
  char* field(Size place) const { return data + count_bytes + place * lanes; }
  Size count(const char* record) const {
    return count_bytes == 8 ? load<Size>(record) : load<std::uint32_t>(record);
  }
};

// Entries on their way into records, each with `lanes` packed terms.
struct Arrivals {
  const char* records;  // record numbers as int64; unchecked, as they may be the index itself
  Size limit;           // a valid record number is below this
  const Size* entries;  // counted from `first`
  Size first, count;
  Size foreseen = 0;  // how many record numbers may be read ahead, for prefetching
};

// Records are prefetched this many entries ahead.
constexpr Size records_ahead = 48;

// GCC would keep a float that came through memcpy in an integer register.
template <class T>
struct Unaligned {
  typedef T type __attribute__((may_alias, aligned(1)));
};

template <class T>
constexpr Size bytes_of = std::is_same_v<T, Nothing> ? 0 : size_of<T>;

template <class State>
constexpr Size state_bytes = bytes_of<decltype(State::a)> + bytes_of<decltype(State::b)>;

template <class T>
[[gnu::always_inline]] inline T load_lane(const char* at, Size lane) {
  if constexpr (std::is_floating_point_v<T>) {
    return reinterpret_cast<const typename Unaligned<T>::type*>(at)[lane];
  } else if constexpr (std::is_same_v<T, Overview>) {
    at += lane * size_of<T>;  // loaded whole, it would go by way of the stack
    return {load<Pair>(at), load<Pair>(at + 16), load<Pair>(at + 32)};
  } else {
    return bytes_of<T> == 0 ? T{} : load<T>(at + lane * size_of<T>);
  }
}

template <class T>
[[gnu::always_inline]] inline void store_lane(char* at, Size lane, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    reinterpret_cast<typename Unaligned<T>::type*>(at)[lane] = value;
  } else if constexpr (std::is_same_v<T, Overview>) {
    at += lane * size_of<T>;
    store(at, value.moments);
    store(at + 16, value.extremes);
    store(at + 32, value.sums);
  } else if constexpr (bytes_of<T> != 0) {
    store(at + lane * size_of<T>, value);
  }
}

template <class State>
[[gnu::always_inline]] inline State load_state(const char* at, Size lanes, Size lane) {
  using A = decltype(State::a);
  return {load_lane<A>(at, lane), load_lane<decltype(State::b)>(at + lanes * bytes_of<A>, lane)};
}

template <class A, class B>
[[gnu::always_inline]] inline void store_state(char* at, Size lanes, Size lane, Held<A, B> state) {
  store_lane(at, lane, state.a);
  store_lane(at + lanes * bytes_of<A>, lane, state.b);
}

// Applies arrivals to one field, and also to a count of `count_bytes` unless that is 0. With
// `Skips`, which is for one lane, a NaN goes to a spare record.
template <class F, bool Skips>
void update(const Records& given, Size place, Size count_bytes, const Arrivals& arriving,
            const char* terms) {
  using Term = typename F::Term;
  using State = typename F::State;
  const Records table = given;
  const Arrivals arrivals = arriving;
  auto apply = [=](Size k, auto counts, auto step, auto offset, auto lanes,
                   Size spare = 0) __attribute__((always_inline)) {
    Size number = checked<Size>(arrivals.records + k * size_of<Size>, arrivals.limit);
    if constexpr (Skips) {
      Term x = load_lane<Term>(terms, k);
      Size missing = -Size(x != x);
      asm("" : "+r"(missing));  // or GCC makes the choice a branch
      number ^= missing & (number ^ (arrivals.limit + spare));
    }
    char *record = table.data + number * step, *at = record + offset;
    Arrival arrival{arrivals.first + arrivals.entries[k], 0, std::is_class_v<decltype(lanes)>};
    if (counts == 4) {
      store<std::uint32_t>(record, arrival.count = load<std::uint32_t>(record) + 1);
    } else if (F::needs_count || counts == 8) {
      store<Size>(record, arrival.count = load<Size>(record) + 1);
    }
    const Size width = lanes;
    auto each_lane = [&](auto keep) __attribute__((always_inline)) {
      STRIDEWISE_INDEPENDENT
      for (Size j = 0; j < width; ++j) {
        Term x = F::reads_terms ? load_lane<Term>(terms, k * width + j) : Term{};
        keep(j, F::add(load_state<State>(at, width, j), x, arrival));
      }
    };
    if (__builtin_expect(F::keeps_a(arrival), F::needs_count)) {
      char* second = at + width * bytes_of<decltype(State::a)>;
      each_lane([=](Size j, State state) { store_lane(second, j, state.b); });
    } else {
      each_lane([=](Size j, State state) { store_state(at, width, j, state); });
    }
  };
  auto ahead_of = [=](Size k) __attribute__((always_inline)) {
    return load<std::uint64_t>(arrivals.records + k * size_of<Size>) * table.step;
  };
  const Size offset = table.field(place) - table.data;
  Size k = 0;
  if (!Skips && table.lanes > 1) {
    const Lookahead ahead(table.step);
    for (; k < arrivals.count; ++k) {
      if (k + ahead.rows < arrivals.foreseen) {
        prefetch_bytes(table.data, ahead_of(k + ahead.rows), ahead.bytes);
      }
      apply(k, count_bytes, table.step, offset, table.lanes);
    }
    return;
  }
  auto warm_operands = [&]() __attribute__((always_inline)) {
    prefetch(arrivals.records + k * size_of<Size>, stream_lead);
    if (F::reads_terms || Skips) prefetch(terms + k * size_of<Term>, stream_lead);
  };
  constexpr Constant<1> one;
  const Size foreseeing = std::min(arrivals.count, arrivals.foreseen - records_ahead);
  for (Size first = 0; first < std::min(records_ahead, arrivals.foreseen); ++first) {
    prefetch_bytes(table.data, ahead_of(first), table.step);
  }
  auto warm_record = [=](Size at, auto step) __attribute__((always_inline)) {
    const auto later = load<std::uint64_t>(arrivals.records + (at + records_ahead) * size_of<Size>);
    prefetch(table.data, later * step);
    if (step > 16 && step != cache_line) prefetch(table.data, (later + 1) * step - 1);
  };
  // If the record has no other field, its layout is a constant.
  auto with_count = [&](auto counts) __attribute__((always_inline)) {
    constexpr Constant<decltype(counts)::value + state_bytes<State>> step;
    if (count_bytes != counts || table.step != step) return;
    for (; k + 8 <= foreseeing; k += 8) {
      warm_operands();
#pragma GCC unroll 2
      for (Size next = 0; next < 8; ++next) {
        warm_record(k + next, step);
        apply(k + next, counts, step, counts, one, next);
      }
    }
    for (; k + 8 <= arrivals.count; k += 8) {
      warm_operands();
#pragma GCC unroll 8
      for (Size next = 0; next < 8; ++next) apply(k + next, counts, step, counts, one, next);
    }
  };
  if constexpr (F::common_alone) with_count(Constant<0>{});
  if constexpr (F::common_with_count) {
    with_count(Constant<4>{});
    with_count(Constant<8>{});
  }
  for (; k < foreseeing; ++k) {
    if (k % 8 == 0) warm_operands();
    warm_record(k, table.step);
    apply(k, count_bytes, table.step, offset, one, k & 7);
  }
  for (; k < arrivals.count; ++k) apply(k, count_bytes, table.step, offset, one, k & 7);
}

template <class F>
void merge(const Records& table, const Records& later, Size place, Size count) {
  using State = typename F::State;
  char *at = table.field(place), *from = later.field(place);
  const Size lanes = table.lanes, step = table.step, offset = at - table.data;
  auto merge_lane = [&](Size width, Size j) __attribute__((always_inline)) {
    const State held = load_state<State>(at, width, j), more = load_state<State>(from, width, j);
    if constexpr (F::needs_count) {
      store_state(at, width, j,
                  F::merge(held, table.count(at - offset), more, table.count(from - offset)));
    } else {
      store_state(at, width, j, F::merge(held, more));
    }
  };
  for (Size record = 0; record < count; ++record, at += step, from += step) {
    if (lanes == 1) merge_lane(1, 0);
    for (Size j = 0; lanes > 1 && j < lanes; ++j) merge_lane(lanes, j);
  }
}

}  // namespace stridewise
