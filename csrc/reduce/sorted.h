// A reduction's entries in the order of their slots: from a sort that the caller made, or from one
// made here.
//
// Sorting here is a counting sort, in parts. Each thread sorts a stretch of the entries on its own,
// and a window is offered one part after another, so each slot still sees its entries in order.
#pragma once

#include "reduce/line_stack.h"

namespace stridewise {

// Some entries, sorted by slot. Slot first_slot + s has those from offsets[s] to offsets[s + 1] in
// the order, the take and the weights, each of which may be absent.
struct SortedPart {
  Size first_slot;
  Size end;  // the last offset
  Indices offsets;
  Indices order;        // each entry's number. If absent and needed, the entries were in order
  Indices taken;        // the take in that order
  const char* weights;  // the weights in that order, packed, if there is one an entry
};

class SortedEntries {
 public:
  // Adopts the reduction's own sort if it has one. Otherwise the index must be the same on every
  // line, and the entries fewer than 2^31.
  SortedEntries(const LineStack& stack, int threads);

  // How many threads could share the sorting of this stack's entries.
  static Size most_parts(const LineStack& stack);

  const std::vector<SortedPart>& parts() const { return parts_; }
  // How many entries the slots before this one have.
  Size entries_before(Size slot) const;

 private:
  void adopt();
  void sort_part(Size part);

  const LineStack& stack_;
  std::vector<SortedPart> parts_;
  Size weight_width_;  // the bytes of each sorted weight, or 0
  bool sorts_take_;    // numbers_ is the take in sorted order, rather than the order itself
  Scratch<std::int32_t> offsets_, numbers_;
  Scratch<char> weights_;
};

}  // namespace stridewise
