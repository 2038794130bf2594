// The only loops of a reduction that depend on the dtype and the reducer. Everything that decides
// which entries go where calls them through this table, and so is compiled once.
#pragma once

#include <array>

#include "index.h"
#include "reduce/reduce.h"

namespace stridewise {

// Memory with one row a slot.
struct Table {
  char* data;
  Size slot_step, column_step;

  char* row(Size slot) const { return data + slot * slot_step; }
};

// The numbers 0, 1, 2, ..., for Rows that follow one another.
constexpr Size most_consecutive = 2048;
inline constexpr auto consecutive = [] {
  std::array<Size, most_consecutive> numbers{};
  for (Size k = 0; k < most_consecutive; ++k) numbers[k] = k;
  return numbers;
}();

// Rows gathered by checked numbers. The first `count` are used; the first `known` may be
// prefetched.
struct Rows {
  const char* data;
  Size step;
  const Size* numbers;
  Size count, known;
  Size width;

  const char* at(Size k) const { return data + numbers[k] * step; }
  bool is_in_order() const {
    return numbers >= consecutive.data() && numbers < consecutive.data() + most_consecutive;
  }
  Rows part(Size first, Size length) const {
    return {data, step, numbers + first, length, known - first, width};
  }
};

// Entries whose slots have been checked, and whose rows are packed accumulators.
struct Batch {
  const Size* slots;
  Rows rows;
  const char* scales;  // for a sum: null, or `heads` accumulators an entry
  Size heads;          // each scale covers width / heads columns
  bool far_table;      // the table is too large for the cache, so prefetch its rows too
};

// Entries read straight from the operands.
struct Stream {
  Indices index;
  const char* source;
  Size source_step;
  Size count, width;
  const char* scale;  // for a sum: null, or one accumulator
  bool far_table;
};

// Single elements of several lines, read straight from the operands by two nested loops. One loop
// runs over the entries and the other over the lines, each of which has its own part of the table.
struct Grid {
  struct Loop {
    Size size, table_step, source_step, index_step;
  };
  const char *source, *index;
  DType index_type;
  Ignored ignored;
  Size slots;
  Loop inner, outer;
};

struct Arithmetic {
  Size size;    // of an accumulator
  bool widens;  // accumulators are not of the elements' type
  bool scales;  // combine and stream apply scales themselves

  void (*combine)(Table table, const Batch& batch);
  void (*stream)(Table table, const Stream& stream);
  void (*stream_grid)(Table table, const Grid& grid);
  // Like combine for max and min, and notes each winner's entry in args.
  void (*compete)(Table table, Table args, DType arg_type, const Batch& batch, const Size* entries);

  // Packs rows of elements, column_step apart, as accumulators.
  void (*widen)(char* packed, const Rows& rows, Size column_step);
  // Rounds packed accumulators over the elements that they began as. Only for half precision.
  void (*narrow)(char* elements, const char* accumulators, Size count);
  // Multiplies each of `count` spans of accumulators by its factor.
  void (*multiply)(char* terms, const char* factors, Size count, Size span);

  // Starts the listed slots from the target's values, or else from the reducer's identity.
  void (*begin)(Table table, Table target, const Size* slots, Size count, Size width, bool self);
  // Writes the listed slots to the target, divided by divisors[slot] if there are any.
  void (*finish)(Table table, Table target, const Size* slots, Size count, Size width,
                 const Size* divisors);
};

// To assign, the dtype is ignored and itemsize is 1, 2, 4, 8 or 16.
Arithmetic arithmetic_for(DType dtype, Size itemsize, Reducer reducer);

}  // namespace stridewise
