// How a window works off entries that come sorted by slot.
#include <numeric>

#include "copy.h"
#include "reduce/window.h"
#include "tally.h"

namespace stridewise {
namespace {

// Rows too long for the registers are read in several passes. A stretch has about this many bytes
// of rows, so that the parts of one row are fetched close together in time.
constexpr Size stretch_bytes = 128 << 10;

}  // namespace

void Window::open_sorted(const Line& line, Size first_slot, Size end_slot) {
  const Reduction& r = stack_.reduction;
  const Size width = line.width, size = stack_.itemsize;
  in_registers_ = segments_for(stack_, width);

  // The start need not be copied into the table only to be loaded again. Without that pass, the
  // table is written once, while rows are on their way from memory.
  const Size start_step = stack_.along[of::start], column_step = stack_.row.step[of::start];
  start_ = initial_ = {};
  Line opened = line;
  if (in_registers_ && stack_.direct && line.start && (start_step == 0 || column_step == size) &&
      width * size >= cache_line) {
    note(Event::fused_start);
    opened.start = nullptr;
    start_ = {line.start + first_slot * start_step, start_step};
    if (column_step != size) {
      copy(start_row_.data(), line.start, {{width, {size, column_step}}}, size);
      start_.data = start_row_.data();
    }
    initial_ = start_;
    if (!r.include_self) {
      stack_.arithmetic.begin({identity_row_.data(), 0, size}, {}, consecutive.data(), 1, width,
                              false);
      initial_ = {identity_row_.data(), 0};
    }
  }
  open(opened, first_slot, end_slot);
}

void Window::offer_sorted(const SortedPart& part) {
  Size offsets[batch + 1];
  for (Size done = 0; done < size_; done += batch) {
    Size slots = std::min(batch, size_ - done);
    part.offsets.read(first_slot_ - part.first_slot + done, slots + 1, offsets);
    // Lists the segments that are not empty. Offsets that fall, as they may if the index changed
    // while it was sorted, are raised, so that the segments still follow one another.
    Size count = 0;
    for (Size s = 0, end = offsets[0]; s < slots; ++s) {
      segment_slots_[count] = done + s;
      segment_ends_[count] = offsets[s + 1];
      count += offsets[s + 1] > end;
      offsets[s + 1] = end = std::max(end, offsets[s + 1]);
    }
    for (Size s = 0; start_.data && count < slots && s < slots; ++s) {
      if (offsets[s + 1] > offsets[s]) continue;
      std::memcpy(table_.row(done + s), start_.row(done + s), line_.width * stack_.itemsize);
    }
    if (count == 0) continue;
    if (stack_.counted) count_segments(offsets[0], count);
    offer_segments(part, offsets[0], count);
  }
  start_ = initial_ = {};
}

void Window::offer_runs() {
  in_registers_ = segments_for(stack_, line_.width);
  start_ = initial_ = {};
  const SortedPart in_order{0, stack_.entries, {}, {}, {}, nullptr};
  const Indices index = stack_.indices(line_);
  constexpr Size stride = 8;
  for (Size first = 0; first < stack_.entries; first += batch) {
    const Size length = std::min(batch, stack_.entries - first);
    index.read(first, length, slots_);
    Size count = 0;
    for (Size k = 0; k < length; segment_ends_[count++] = first + k) {
      const Size slot = segment_slots_[count] = slots_[k];
      for (; k + stride <= length; k += stride) {
        Size differs = 0;
        for (Size j = 0; j < stride; ++j) differs |= slots_[k + j] ^ slot;
        if (differs) break;
      }
      while (k < length && slots_[k] == slot) ++k;
    }
    if (stack_.counted) count_segments(first, count);
    offer_segments(in_order, first, count);
  }
}

// Counts the entries of the first `count` segments listed, and begins the slots that are new.
void Window::count_segments(Size first, Size count) {
  Size *counts = counts_.data(), *touched = touched_.data(), seen = touched_count_, all = seen;
  for (Size s = 0; s < count; first = segment_ends_[s++]) {
    Size slot = touched[all] = segment_slots_[s];
    all += counts[slot] == 0;
    counts[slot] += segment_ends_[s] - first;
  }
  touched_count_ = all;
  if (!initial_.data) begin_slots_from(seen);
}

// Works off the first `segments` listed, whose entries begin at `first`, a stretch at a time.
void Window::offer_segments(const SortedPart& part, Size first, Size segments) {
  const Reduction& r = stack_.reduction;
  const Size width = line_.width, begin = first, end = segment_ends_[segments - 1];
  if (in_registers_) note(Event::segments);
  if (in_registers_ && width == 1 && line_.source_step == stack_.itemsize && !r.take && !r.weight &&
      !part.order.data) {
    note(Event::side_by_side);
    Rows rows{line_.source + first * stack_.itemsize, stack_.itemsize, nullptr, end - first, 0, 1};
    return in_registers_(table_,
                         {segment_slots_, segment_ends_, first, rows, nullptr, 0, {}, false});
  }

  const bool weighs_by_order = line_.weight_step != 0 && !part.weights;
  const bool reads_order = part.order.data && (!part.taken.data || r.arg || weighs_by_order);
  const Size most =
      std::clamp<Size>(stretch_bytes / stack_.row_bytes(), 1, std::min(batch, weights_at_once_));
  for (Size segment = 0; first < end; first += most) {
    stop_if_interrupted();
    // The next few entries are read too, so that their rows can be prefetched.
    Size count = std::min(most, end - first);
    Size known = std::clamp(part.end - first, count, count + Segments::lead);
    if (reads_order) {
      part.order.read(first, known, entries_);
    } else if (r.arg) {
      std::iota(entries_, entries_ + count, first);
    }
    if (part.taken.data) {
      part.taken.read(first, known, taken_);
    } else if (r.take) {
      reads_order ? line_.take.gather(entries_, known, taken_)
                  : line_.take.read(first, known, taken_);
    }
    const Size* order = reads_order ? entries_ : nullptr;
    Rows rows = source_rows(first, r.take ? taken_ : order, count);
    Rows weights = weight_rows(first, weighs_by_order ? order : nullptr, count);
    if (part.weights) {
      weights.data = part.weights + first * stack_.itemsize;
      weights.step = stack_.itemsize;
    }

    while (segment_ends_[segment] <= first) ++segment;
    if (in_registers_) {
      bool resumes = first > (segment == 0 ? begin : segment_ends_[segment - 1]);
      in_registers_(table_, {segment_slots_ + segment, segment_ends_ + segment, first, rows,
                             load_weights(weights), heads_, initial_, resumes});
    } else {
      for (Size k = 0, s = segment; k < count; ++k) {
        slots_[k] = segment_slots_[s];
        s += first + k + 1 == segment_ends_[s];
      }
      combine(rows, weights);
    }
  }
}

}  // namespace stridewise
