// Combining entries that come sorted by slot. The entries of one slot are its segment. The slot's
// row stays in registers for the whole segment, rather than being loaded and stored for each entry.
#pragma once

#include "reduce/line_stack.h"

namespace stridewise {

// Packed rows that slots start from. A step of 0 gives every slot the same row.
struct Initial {
  const char* data;
  Size slot_step;

  const char* row(Size slot) const { return data + slot * slot_step; }
};

// A stretch of sorted entries, which may begin and end in the middle of a segment.
struct Segments {
  // Rows are prefetched this many entries ahead, if any are known. That many numbers past the
  // count must then be readable, though they may have any values.
  static constexpr Size lead = 16;

  const Size *slots, *ends;  // of each segment; none is empty, and they cover the stretch
  Size first;                // the stretch's first entry, counted as `ends` are
  Rows rows;                 // of packed elements. With no numbers, single elements side by side
  const char* scales;        // for a sum: null, or `heads` accumulators an entry
  Size heads;
  Initial initial;  // if it has data, slots start from it rather than from the table
  bool resumes;     // the first segment began in an earlier stretch, and so does use the table
};

using CombineSegments = void (*)(Table table, const Segments& segments);

// The loop for a stack's lines of this width, or null if there is none.
CombineSegments segments_for(const LineStack& stack, Size width);

}  // namespace stridewise
