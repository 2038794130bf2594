#include "reduce/window.h"

#include <numeric>

#include "copy.h"

namespace stridewise {
namespace {

// Rows and weights are packed this many bytes at a time, so that they stay in the innermost cache.
constexpr Size packing_bytes = 8 << 10;

// A sorted run's slot is written this many times at once, so that most runs need no loop.
constexpr Size slots_per_store = 8;

}  // namespace

Window::Window(const LineStack& stack, Size most_slots)
    : stack_(stack),
      at_once_(std::clamp<Size>(
          packing_bytes / (stack.packed ? stack.heads(stack.widest) * stack.arithmetic.size
                                        : stack.row_bytes()),
          1, 2 * batch)),
      terms_(stack.packed ? 0 : at_once_ * stack.row_bytes()),
      factors_(stack.reduction.weight ? at_once_ * stack.heads(stack.widest) * stack.arithmetic.size
                                      : 0),
      accumulators_(stack.direct ? 0 : most_slots * stack.row_bytes()),
      counts_(stack.counted ? most_slots : 0),
      touched_(stack.counted ? most_slots + 1 : 0) {}

void Window::open(const Line& line, Size first_slot, Size end_slot, bool sorted) {
  sorted_ = sorted;
  const LineStack& stack = stack_;
  line_ = line;
  first_slot_ = first_slot;
  size_ = end_slot - first_slot;
  heads_ = stack.heads(line.width);
  auto table_of = [&](char* data, int operand) {
    return Table{data + first_slot * stack.along[operand], stack.along[operand],
                 stack.row.step[operand]};
  };
  target_ = table_ = table_of(line.target, of::target);
  args_ = table_of(line.arg, of::arg);

  Size row_bytes = line.width * stack.arithmetic.size;
  far_table_ = is_far(size_ * row_bytes);
  if (!stack.direct) table_ = {accumulators_.data(), row_bytes, stack.arithmetic.size};
  if (line.start) {
    copy(target_.data, line.start + first_slot * stack.along[of::start],
         {{line.width, {target_.column_step, stack.row.step[of::start]}},
          {size_, {target_.slot_step, stack.along[of::start]}}},
         stack.itemsize);
  }
}

void Window::offer_all() {
  const LineStack& stack = stack_;
  Indices indices = stack.indices(line_);
  Stream stream = stack.stream(line_);
  if (stack.streamable) return stack.arithmetic.stream(table_, stream);

  // With more entries than slots, beginning them all is cheaper than finding which have entries.
  bool counts = stack.counts_matter() || stack.entries < size_;
  if (stack.counted && !counts) {
    std::iota(touched_.data(), touched_.data() + size_, 0);
    touched_count_ = size_;
    stack.arithmetic.begin(table_, target_, touched_.data(), size_, line_.width, true);
  }
  // Rows that follow one another can be widened as one, and streamed from there.
  Size step = line_.width == 1 ? line_.source_step : stack.row.step[of::source];
  bool streams = stack.unweighted_in_order() &&
                 (stack.packed || (!line_.weight && line_.source_step == line_.width * step));
  for (Size first = 0, most = streams ? std::min(at_once_, batch) : batch; first < stack.entries;
       first += most) {
    Size count = std::min(most, stack.entries - first);
    indices.read(first, count, slots_);
    if (stack.counted && counts) begin_new_slots(count);
    if (streams) {
      stream.index = {reinterpret_cast<char*>(slots_), size_of<Size>, DType::int64, size_};
      stream.source = line_.source + first * line_.source_step;
      stream.count = count;
      if (!stack.packed) {
        prefetch_bytes(stream.source, count * line_.source_step,
                       step == stack.itemsize ? count * line_.source_step : 0);
        stack.arithmetic.widen(terms_.data(), {&stream.source, 1, 1, count * line_.width}, step);
        stream.source = terms_.data();
        stream.source_step = line_.width * stack.arithmetic.size;
      }
      stack.arithmetic.stream(table_, stream);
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
      // The next run overwrites any excess.
      Size stop = std::clamp(run_end - first, k + 1, count);
      for (; k < stop; k += slots_per_store) std::fill_n(slots_ + k, slots_per_store, slot - 1);
      k = stop;
    }
    if (!taken.data || line_.weight || line_.arg) order.read(first, count, entries_);
    if (taken.data) {
      taken.read(first, count, taken_);
    } else if (line_.take.data) {
      line_.take.pick(entries_, count, taken_);
    }
    if (stack_.counted) begin_new_slots(count);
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
  bool self = stack_.reduction.include_self;
  if (stack_.direct && self) return;
  stack_.arithmetic.begin(table_, target_, touched + seen, all - seen, line_.width, self);
}

// The weights of `count` pending entries as accumulators, heads_ each.
const char* Window::load_weights(Size first, Size count, Size known) {
  const Arithmetic& arithmetic = stack_.arithmetic;
  char* factors = factors_.data();
  if (stack_.reduction.weight.ndim == 0) {
    copy(factors, line_.weight, {{count, {arithmetic.size, 0}}}, arithmetic.size);
  } else {
    arithmetic.widen(factors, {weights_ + first, count, known, heads_},
                     stack_.row.step[of::weight]);
  }
  return factors;
}

void Window::flush() {
  Size count = std::exchange(pending_, 0);
  if (line_.take.data) line_.take.pick(entries_, count, taken_);
  if (stack_.counted) begin_new_slots(count);
  combine(count);
}

// Works off the first `count` of slots_, entries_ and taken_.
void Window::combine(Size count) {
  const LineStack& stack = stack_;
  const Reduction& r = stack.reduction;
  const Arithmetic& arithmetic = stack.arithmetic;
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
    if (!stack.packed) {
      char* terms = terms_.data();
      arithmetic.widen(terms, part.rows, stack.row.step[of::source]);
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
  const LineStack& stack = stack_;
  Size count = std::exchange(touched_count_, 0);
  const Size* touched = touched_.data();
  bool mean = stack.reduction.reducer == Reducer::mean;
  if (mean && stack.reduction.include_self) {
    for (Size k = 0; k < count; ++k) ++counts_[touched[k]];
  }
  if (mean || !stack.direct) {
    stack.arithmetic.finish(table_, target_, touched, count, line_.width,
                            mean ? counts_.data() : nullptr);
  }
  for (Size k = 0; k < count; ++k) counts_[touched[k]] = 0;
}

}  // namespace stridewise
