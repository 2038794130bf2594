// Reading indices. Another thread may change an index during a call, so a kernel loads each value
// once, checks that copy, and uses that copy.
#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "bytes.h"

namespace stridewise {

[[noreturn]] void throw_bad_index();

template <class Index>
inline Size checked(const char* at, Size limit) {
  Size value = load<Index>(at);
  // The empty asm keeps the compiler from loading the value again after the check.
  asm("" : "+r"(value));
  if (std::uint64_t(value) >= std::uint64_t(limit)) throw_bad_index();
  return value;
}

template <class Body>
void with_index_type(DType dtype, Body&& body) {
  if (dtype == DType::int32) return body(std::int32_t{});
  require(dtype == DType::int64, "an index must be int32 or int64");
  body(std::int64_t{});
}

// The value, if there is one, that marks the entries which take no part.
using Ignored = std::optional<Size>;

// Ignored entries come in no order that a processor can predict, so they must not be branched on.
template <class T>
inline T either(bool takes_first, T first, T second) {
  asm("" : "+r"(first), "+r"(second));  // or GCC puts the work for each behind a branch
  return __builtin_expect_with_probability(takes_first, true, 0.5) ? first : second;
}

// Turns an index value into the address of its row, for the loops that read an index as they go.
template <class IndexType, bool Ignores>
struct Locator {
  using Index = IndexType;
  static constexpr bool ignores = Ignores;
  Size ignored;

  // An ignored entry gets `otherwise`. The limit must be at least 1.
  template <class Byte>
  [[gnu::always_inline]] Byte* row(const char* at, Size limit, Byte* table, Size step,
                                   Byte* otherwise) const {
    if constexpr (!Ignores) return table + checked<Index>(at, limit) * step;
    Size value = load<Index>(at);
    asm("" : "+r"(value));
    Size slot = either<Size>(value == ignored, 0, value);
    if (std::uint64_t(slot) >= std::uint64_t(limit)) throw_bad_index();
    asm("" : "+r"(value));  // or GCC makes one branch of the two equal tests
    return either(value == ignored, otherwise, table + slot * step);
  }
};

template <class Body>
void with_locator(DType dtype, Ignored ignored, Body&& body) {
  with_index_type(dtype, [&](auto type) {
    if (ignored) return body(Locator<decltype(type), true>{*ignored});
    body(Locator<decltype(type), false>{});
  });
}

// A Locator for any index, at the cost of two predictable branches. It is for loops in which an
// entry is much work, or which are rare.
struct AnyLocator {
  bool is_int32;
  Ignored ignored;

  AnyLocator(DType dtype, Ignored value) : is_int32(dtype == DType::int32), ignored(value) {
    require(is_int32 || dtype == DType::int64, "an index must be int32 or int64");
  }
  [[gnu::always_inline]] Size unchecked(const char* at) const {
    return is_int32 ? load<std::int32_t>(at) : load<Size>(at);
  }
  [[gnu::always_inline]] char* row(const char* at, Size limit, char* table, Size step,
                                   char* otherwise) const {
    const Size value = unchecked(at);
    const char* copy = reinterpret_cast<const char*>(&value);
    return ignored ? Locator<Size, true>{*ignored}.row(copy, limit, table, step, otherwise)
                   : table + checked<Size>(copy, limit) * step;
  }
};

// A 1-D run of indices, each of which must lie in [0, limit) or be the ignored value.
struct Indices {
  const char* data;
  Size step;
  DType dtype;
  Size limit;
  Ignored ignored = {};
  Size replacement = -1;  // what an ignored value is read as

  Indices advanced(Size bytes) const {
    return {data + bytes, step, dtype, limit, ignored, replacement};
  }
  Indices ignoring(Ignored value, Size read_as = -1) const {
    return {data, step, dtype, limit, value, read_as};
  }
  // One value, checked.
  Size operator[](Size k) const {
    Size value;
    read(k, 1, &value);
    return value;
  }
  // values[k] = this[first + k], checked.
  void read(Size first, Size count, Size* values) const;
  // values[k] = this[positions[k]], checked. None of these may be ignored.
  void gather(const Size* positions, Size count, Size* values) const;
};

template <class Index>
Indices indices_at(const Index* values, Size limit) {
  static_assert(std::is_same_v<Index, std::int32_t> || std::is_same_v<Index, std::int64_t>);
  DType dtype = size_of<Index> == 4 ? DType::int32 : DType::int64;
  return {reinterpret_cast<const char*>(values), size_of<Index>, dtype, limit};
}

constexpr Size index_block = 256;

// Calls body(position, values, count) for blocks of checked values that cover [first, end).
// They come from Indices, or from anything else with the same `read`.
template <class Readable, class Body>
void for_each_block(const Readable& indices, Size first, Size end, Body body) {
  Size values[index_block];
  for (; first < end; first += index_block) {
    Size count = std::min(index_block, end - first);
    indices.read(first, count, values);
    body(first, values, count);
  }
}

Indices indices_of(const Array& one_dim, Size limit);

// An index either has its operands' rank, or is 1-D and lies along `dim`.
inline Size index_step(const Array& index, int axis, int dim) {
  if (index.ndim == 1) return axis == dim ? index.strides[0] : 0;
  return index.strides[axis];
}

void check_index(const Array& index, Size limit, Ignored ignored = {});

// The middle step of a counting sort: turns each count into the sum of those before it, which is
// where its group starts. Filling the group then moves that to its end, the next group's start.
template <class Count>
void sum_before(Count* counts, Size length, Count total = 0) {
  for (Size k = 0; k < length; ++k) total += std::exchange(counts[k], total);
}

// A stable counting sort: group g's entries are order[offsets[g] : offsets[g + 1]]. The ignored
// ones come after the last group's.
void sort_index(const Array& index, const Array& offsets, const Array& order, Ignored ignored);

}  // namespace stridewise
