// One thread's records, for a range of one line's slots, and the entries on their way into them.
#pragma once

#include <optional>

#include "axes.h"
#include "statistics/formulas.h"
#include "statistics/terms.h"

namespace stridewise {

// The operands, as an Axis numbers them. The outputs' steps count elements.
namespace step_of {
enum { source, weight, mask, index, start, output };
}

// What all of a call's lines have in common. A line is a 1-D job on rows of neighbouring columns.
struct LinePlan {
  const Statistics& call;
  const RecordFormat& format;
  Axis along;  // steps over the entries, or over the slots for the outputs and the start
  Axis row;    // at its widest
  Size slots;

  bool diverts_terms() const { return call.missing != Missing::none && !format.passes_nan(); }
  // Missing terms differ from column to column, and so then does the count.
  bool has_missing() const { return diverts_terms() || call.mask; }
  Records records(char* data, Size width) const {
    return format.laid_out(data, has_missing() ? 1 : width);
  }
  Size records_a_slot(Size width) const { return has_missing() ? width : 1; }
  Size slot_bytes() const { return records_a_slot(row.size) * records(nullptr, row.size).step; }
};

class RecordTable {
 public:
  RecordTable(const LinePlan& plan, Size most_slots);

  void open(const Offsets& line, Size width, Size first_slot, Size end_slot);
  // Applies the entries in [first, end) whose slots are in this table.
  void enter(Size first, Size end);
  // Merges in some slots of a table of the same layout, whose entries came after this table's.
  void merge(const RecordTable& later, Size first, Size end);
  // Writes the outputs for some of our slots.
  void close(Size first, Size end) const;

 private:
  static constexpr Size batch = most_terms;
  // Missing terms go to spare records past the last. With several, their updates can overlap.
  static constexpr Size spares = 8;

  void enter_start();
  Size keep_ours(Size count);
  void apply(const Rows& source, const Rows& weights, const Rows& mask, Arrivals arrivals);
  void divert_missing(const char* terms, const Rows& mask, Arrivals& arrivals);

  const LinePlan& plan_;
  std::optional<Reader> terms_, weights_, wide_terms_, wide_weights_, mask_, start_;
  Scratch<char> space_;

  Offsets line_;
  Size width_, first_slot_, size_, record_count_;
  Records table_;

  Size slots_[batch], taken_[batch], ours_[batch], entries_[batch];
  Size cells_[most_terms], cell_entries_[most_terms];
};

}  // namespace stridewise
