// A reduction as a stack of independent lines. A line is a list of entries and a list of slots,
// each a row of `width` columns that share one index value.
#pragma once

#include "plan.h"
#include "reduce/arithmetic.h"

namespace stridewise {

namespace of {
enum Operand { target, start, source, index, weight, arg };
}

// What reading an index value is taken to cost, when a job's memory traffic is estimated.
constexpr Size index_bytes = 8;

// A counted slot has a count, and a place in the list of slots that have entries.
constexpr Size counting_bytes = 2 * size_of<Size>;

// A window has at most 2 to this power of slots, which leaves half of a bucket's record for the
// entry.
constexpr int most_window_bits = 15;

// Lines with fewer entries than this cost less as a strip than one by one, if there are this many
// along one axis.
constexpr Size short_line = 128, many_lines = 32;

// With more entries a slot than this, threads copy their parts of a small table out and back.
constexpr Size most_entries_per_contended_slot = 8;

// Where each operand begins. Null for one left out.
struct Line {
  char* target;
  const char *start, *source, *index, *weight;
  char* arg;
  Size width;
  // How an entry's number leads to its row and its weight.
  Indices take;
  Size source_step, weight_step;
};

// The slots of a line's entries. An entry that takes no part is read as the index's replacement
// value.
struct EntrySlots {
  Indices index;
  Indices take;  // has no data unless it must be read too

  // At most index_block at a time.
  void read(Size first, Size count, Size* slots) const;
};

struct LineStack {
  explicit LineStack(const Reduction& reduction);

  // The line at a position of `lines`.
  Line line(const Offsets& offset) const;
  Indices indices(const Line& line) const {
    return {line.index, along[of::index], reduction.index.dtype, slots, reduction.ignored};
  }
  EntrySlots entry_slots(const Line& line, Size replacement) const {
    // The take of an ignored entry is never used, but must still be checked.
    return {indices(line).ignoring(reduction.ignored, replacement),
            ignores() ? line.take.ignoring(reduction.ignored_take) : Indices{}};
  }
  bool ignores() const { return reduction.ignored || reduction.ignored_take; }
  // Applies a whole line to a table. The stack must be streamable.
  void stream_whole(Table table, const Line& line) const;
  // A whole line, read straight from the operands.
  Stream stream(const Line& line) const {
    bool far = is_far(slots * row_bytes());
    return {indices(line), line.source, line.source_step, entries, line.width, line.weight, far};
  }
  bool counts_matter() const {
    return !reduction.include_self || reduction.reducer == Reducer::mean;
  }
  // Entry e is row e of the source, times alpha at most.
  bool unweighted_in_order() const {
    return !reduction.take && !reduction.arg && (!reduction.weight || reduction.weight.ndim == 0);
  }
  Size row_bytes() const { return widest * arithmetic.size; }
  Size heads(Size width) const { return span == 0 ? 1 : width / span; }
  // What a slot takes in cache while it is reduced.
  Size slot_bytes() const {
    return row_bytes() + (direct ? 0 : widest * itemsize) + (counted ? counting_bytes : 0);
  }
  // Copies the start into the target now, rather than piece by piece while each is in cache.
  void start_in_place();

  const Reduction& reduction;
  Arithmetic arithmetic;
  Size itemsize;
  Size entries, slots;
  Offsets along;  // steps along dim
  Axis row;       // the weight's step is from one head to the next
  Size span;      // how many columns share one weight, or 0 if the whole row does
  Size widest;    // longer rows are cut into several lines
  Axes lines;
  Line first;
  int window_bits = 0;          // 2 to this power of slots fit in cache
  Size entries_between_checks;  // for Ctrl-C

  bool direct;        // the target's own rows can serve as accumulators
  bool widens_table;  // a window converts all of its slots, whether or not they have entries
  bool counted;       // a slot needs work before its first entry or after its last
  bool packed;        // the source's rows can be combined as they lie
  bool far_source;    // a line's source overflows the cache, so its rows are prefetched
  bool streamable;    // Arithmetic::stream can do the whole job
};

}  // namespace stridewise
