// Several statistics of each group in one pass. Along dim, entry e brings the term
//   weight[e] * source[take[e]]
// to slot index[e]. Unlike `reduce`, which works in the target itself, each slot has a record of
// running values, which may be wider than the result and may be shared by several results.
//
//   terms.h     reads operands of any dtype, a cacheful at a time
//   fields.h    the running values, and how a term changes each
//   loops.h     records in memory, and the loops that apply a field to them
//   record.h    a slot's fields side by side
//   formulas.h  the fields that each statistic needs, and how it follows from them
//   record_table.h one thread's records, and the entries on their way into them
//
// Whatever rounds takes a slot's entries in order, or in blocks whose length follows from the
// shapes alone. So no result depends on the thread count.
#pragma once

#include <vector>

#include "reduce/reduce.h"

namespace stridewise {

enum class Statistic {
  count,
  sum,
  total,  // a sum that is kept in double precision
  prod,
  mean,
  max,
  min,
  var,
  std,
  // These two add up to the mean, without the rounding of that sum.
  centre,
  offset,
  logsumexp,
  average,
  any,
  all,
  // These give an entry's number, or -1.
  first,
  last,
  arg_max,
  arg_min,
};

// The terms that are missing, and take no part.
enum class Missing { none, nan, nat };

struct Output {
  Statistic statistic;
  // In C order. Counts and entry numbers are int64, and are written in empty slots too.
  Array array;
};

// The entries' shape is the source's, with the index's length along dim.
struct Statistics {
  int dim;
  DType dtype;  // what the operands are converted to, and are combined as
  Array source;
  Array index;  // of the entries' shape, or 1-D along dim
  std::vector<Output> outputs;
  Missing missing = Missing::none;
  double correction = 0;
  // A single-precision mean of up to this many terms is summed in single precision.
  Size most_serial = 0;
  bool source_is_swapped = false;  // it has the other byte order than its dtype says
  bool fills_with_zero = false;    // empty slots get zeros, rather than keep what they hold
  // The rest are optional.
  Array take;    // 1-D
  Array weight;  // of the entries' rank; broadcasts
  Array mask;    // bools of the source's shape, true where more terms are missing
  Array start;   // of the outputs' shape; one more term for a mean, in each slot that has any
  Ignored ignored, ignored_take;
};

// Throws std::out_of_range on a bad index, with the outputs partly written.
void summarise(const Statistics& call);

}  // namespace stridewise
