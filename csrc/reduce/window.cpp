#include "reduce/window.h"

#include <numeric>

#include "copy.h"

namespace stridewise {

Window::Window(const Layout& l, Size most_slots)
    : layout_(l),
      at_once_(std::clamp<Size>(
          (8 << 10) / (l.packed ? l.heads(l.widest) * l.arithmetic.size : l.row_bytes()), 1,
          2 * batch)),
      terms_(l.packed ? 0 : at_once_ * l.row_bytes()),
      factors_(l.reduction.weight ? at_once_ * l.heads(l.widest) * l.arithmetic.size : 0),
      accumulators_(l.direct ? 0 : most_slots * l.row_bytes()),
      counts_(l.counted ? most_slots : 0),
      touched_(l.counted ? most_slots + 1 : 0) {}

void Window::open(const Line& line, Size first_slot, Size end_slot, bool sorted) {
  sorted_ = sorted;
  const Layout& l = layout_;
  line_ = line;
  first_slot_ = first_slot;
  size_ = end_slot - first_slot;
  heads_ = l.heads(line.width);
  auto table_of = [&](char* data, int operand) {
    return Table{data + first_slot * l.along[operand], l.along[operand], l.row.step[operand]};
  };
  target_ = table_ = table_of(line.target, of::target);
  args_ = table_of(line.arg, of::arg);

  Size row_bytes = line.width * l.arithmetic.size;
  far_table_ = size_ * row_bytes > 2 * settings.cache;
  if (!l.direct) table_ = {accumulators_.data(), row_bytes, l.arithmetic.size};
  if (line.start) {
    copy(target_.data, line.start + first_slot * l.along[of::start],
         {{line.width, {target_.column_step, l.row.step[of::start]}},
          {size_, {target_.slot_step, l.along[of::start]}}},
         l.itemsize);
  }
}

void Window::offer_all() {
  const Layout& l = layout_;
  Indices indices = l.indices(line_);
  Stream stream = l.stream(line_);
  if (l.streamable) return l.arithmetic.stream(table_, stream);

  // With more entries than slots, beginning them all is cheaper than finding which have entries.
  bool counts = l.counts_matter() || l.entries < size_;
  if (l.counted && !counts) {
    std::iota(touched_.data(), touched_.data() + size_, 0);
    touched_count_ = size_;
    l.arithmetic.begin(table_, target_, touched_.data(), size_, line_.width, true);
  }
  // Rows that follow one another can be widened as one, and streamed from there.
  Size step = line_.width == 1 ? line_.source_step : l.row.step[of::source];
  bool streams = l.unweighted_in_order() &&
                 (l.packed || (!line_.weight && line_.source_step == line_.width * step));
  for (Size first = 0, most = streams ? std::min(at_once_, batch) : batch; first < l.entries;
       first += most) {
    Size count = std::min(most, l.entries - first);
    indices.read(first, count, slots_);
    if (l.counted && counts) begin_new_slots(count);
    if (streams) {
      stream.index = {reinterpret_cast<char*>(slots_), size_of<Size>, DType::int64, size_};
      stream.source = line_.source + first * line_.source_step;
      stream.count = count;
      if (!l.packed) {
        prefetch_bytes(stream.source, count * line_.source_step,
                       step == l.itemsize ? count * line_.source_step : 0);
        l.arithmetic.widen(terms_.data(), {&stream.source, 1, 1, count * line_.width}, step);
        stream.source = terms_.data();
        stream.source_step = line_.width * l.arithmetic.size;
      }
      l.arithmetic.stream(table_, stream);
    } else {
      std::iota(entries_, entries_ + count, first);
      if (line_.take.data) line_.take.read(first, count, taken_);
      combine(count);
    }
  }
}

void Window::offer_sorted(const Indices& offsets, const Indices& order, const Indices& taken) {
  Size slot = 0, first = 0, run_end = 0, end = 0;
  offsets.read(first_slot_, 1, &first);
  offsets.read(first_slot_ + size_, 1, &end);
  for (run_end = first; first < end; first += batch) {
    Size count = std::min(batch, end - first);
    for (Size k = 0; k < count;) {
      while (run_end <= first + k && slot < size_) {
        run_end =
            checked<Size>(offsets.data + (first_slot_ + ++slot) * offsets.step, offsets.limit);
      }
      // Eight at a time, so that most runs need no loop. The next run overwrites the excess.
      Size stop = std::clamp(run_end - first, k + 1, count);
      for (; k < stop; k += 8) std::fill_n(slots_ + k, 8, slot - 1);
      k = stop;
    }
    if (!taken.data || line_.weight || line_.arg) order.read(first, count, entries_);
    if (taken.data) {
      taken.read(first, count, taken_);
    } else if (line_.take.data) {
      line_.take.pick(entries_, count, taken_);
    }
    if (layout_.counted) begin_new_slots(count);
    combine(count);
  }
}

void Window::begin_new_slots(Size count) {
  Size *counts = counts_.data(), *touched = touched_.data(), seen = touched_count_, all = seen;
  for (Size k = 0; k < count; ++k) {
    touched[all] = slots_[k];
    all += counts[slots_[k]]++ == 0;
  }
  touched_count_ = all;
  bool self = layout_.reduction.include_self;
  if (layout_.direct && self) return;
  layout_.arithmetic.begin(table_, target_, touched + seen, all - seen, line_.width, self);
}

// The weights of `count` pending entries as accumulators, heads_ each.
const char* Window::load_weights(Size first, Size count, Size known) {
  const Arithmetic& arithmetic = layout_.arithmetic;
  char* factors = factors_.data();
  if (layout_.reduction.weight.ndim == 0) {
    copy(factors, line_.weight, {{count, {arithmetic.size, 0}}}, arithmetic.size);
  } else {
    arithmetic.widen(factors, {weights_ + first, count, known, heads_},
                     layout_.row.step[of::weight]);
  }
  return factors;
}

void Window::flush() {
  Size count = std::exchange(pending_, 0);
  if (line_.take.data) line_.take.pick(entries_, count, taken_);
  if (layout_.counted) begin_new_slots(count);
  combine(count);
}

// Works off the first `count` of slots_, entries_ and taken_.
void Window::combine(Size count) {
  const Layout& l = layout_;
  const Reduction& r = l.reduction;
  const Arithmetic& arithmetic = l.arithmetic;
  const Size width = line_.width;

  auto locate = [count](const char** __restrict rows, const char* base, Size step,
                        const Size* __restrict numbers) {
    for (Size k = 0; k < count; ++k) rows[k] = base + numbers[k] * step;
  };
  locate(rows_, line_.source, line_.source_step, r.take ? taken_ : entries_);
  if (r.weight) locate(weights_, line_.weight, line_.weight_step, entries_);

  // Rows that cannot be combined as they lie are first packed, a cacheful at a time.
  Size row_bytes = width * arithmetic.size;
  for (Size first = 0; first < count; first += at_once_) {
    Size known = count - first, length = std::min(at_once_, known);
    const char* factors = r.weight ? load_weights(first, length, known) : nullptr;
    Batch part{slots_ + first, {rows_ + first, length, known, width}, factors, heads_, far_table_,
               sorted_};
    if (!l.packed) {
      char* terms = terms_.data();
      arithmetic.widen(terms, part.rows, l.row.step[of::source]);
      if (factors) arithmetic.multiply(terms, factors, length * heads_, width / heads_);
      for (Size k = 0; k < length; ++k) rows_[first + k] = terms + k * row_bytes;
      part.rows.known = 0;
      part.scales = nullptr;
    }
    r.arg ? arithmetic.compete(table_, args_, r.arg.dtype, part, entries_ + first)
          : arithmetic.combine(table_, part);
  }
}

void Window::close() {
  if (pending_ != 0) flush();
  const Layout& l = layout_;
  Size count = std::exchange(touched_count_, 0);
  const Size* touched = touched_.data();
  bool mean = l.reduction.reducer == Reducer::mean;
  if (mean && l.reduction.include_self) {
    for (Size k = 0; k < count; ++k) ++counts_[touched[k]];
  }
  if (mean || !l.direct) {
    l.arithmetic.finish(table_, target_, touched, count, line_.width,
                        mean ? counts_.data() : nullptr);
  }
  for (Size k = 0; k < count; ++k) counts_[touched[k]] = 0;
}

}  // namespace stridewise
