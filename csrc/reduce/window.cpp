#include "reduce/window.h"

#include <numeric>

#include "copy.h"

namespace stridewise {
namespace {

// Rows and weights are packed this many bytes at a time, so that they stay in the innermost cache.
constexpr Size packing_bytes = 8 << 10;

// Single elements in order are taken this many at a time. In a longer batch, the passes that wait
// for memory and those that compute no longer overlap.
constexpr Size elements_at_once = 128;

// If fewer than one entry in this many meets a new slot, a branch on that is well predicted.
constexpr Size entries_per_rare_slot = 64;

Size packed_at_once(Size bytes, Size most) {
  return std::clamp<Size>(packing_bytes / bytes, 1, most);
}

}  // namespace

Window::Window(const LineStack& stack, Size most_slots, bool sorted)
    : stack_(stack),
      start_row_(sorted ? stack.row_bytes() : 0),
      identity_row_(sorted ? stack.row_bytes() : 0),
      weights_at_once_(
          packed_at_once(stack.heads(stack.widest) * stack.arithmetic.size, 2 * batch)),
      rows_at_once_(stack.packed ? weights_at_once_ : packed_at_once(stack.row_bytes(), 2 * batch)),
      terms_(stack.packed ? 0 : rows_at_once_ * stack.row_bytes()),
      factors_(stack.reduction.weight
                   ? weights_at_once_ * stack.heads(stack.widest) * stack.arithmetic.size
                   : 0),
      accumulators_(stack.direct ? 0 : most_slots * stack.row_bytes()),
      counts_(stack.counted ? most_slots + 1 : 0),
      touched_(stack.counted ? most_slots + 1 : 0) {}

void Window::open(const Line& line, Size first_slot, Size end_slot) {
  const LineStack& stack = stack_;
  line_ = line;
  new_slots_are_rare_ = false;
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
  if (stack.widens_table) {
    Rows all{target_.data, 0, consecutive.data(), 1, 0, size_ * line.width};
    stack.arithmetic.widen(table_.data, all, stack.itemsize);
  }
}

void Window::offer_all() {
  const LineStack& stack = stack_;
  if (stack.streamable) return stack.stream_whole(table_, line_);
  Indices indices = stack.indices(line_).ignoring(stack.reduction.ignored, size_);
  Stream stream = stack.stream(line_);

  // Rows that follow one another can be widened as one, and streamed from there.
  Size step = line_.width == 1 ? line_.source_step : stack.row.step[of::source];
  bool streams = stack.unweighted_in_order() &&
                 (stack.packed || (!line_.weight && line_.source_step == line_.width * step));
  if (stack.ignores() && !streams) {
    return for_each_block(stack.entry_slots(line_, -1), 0, stack.entries,
                          [&](Size first, const Size* slots, Size count) {
                            offer(count, [=](Size k) { return Entry{slots[k], first + k}; });
                          });
  }

  // With more entries than slots, beginning them all is cheaper than finding which have entries.
  bool counts = stack.counts_matter() || stack.entries < size_;
  if (stack.counted && !counts) {
    std::iota(touched_.data(), touched_.data() + size_, 0);
    touched_count_ = size_;
    stack.arithmetic.begin(table_, target_, touched_.data(), size_, line_.width, true);
  }
  // Ignored entries are counted past the last slot, in a cell that never looks new.
  if (stack.counted) counts_[size_] = 1;
  Size most = stack.direct && line_.width == 1 ? elements_at_once : batch;
  if (streams) most = std::min(most, rows_at_once_);
  for (Size first = 0; first < stack.entries; first += most) {
    stop_if_interrupted();
    // Once every slot has begun, only a mean has any use for more counting.
    if (touched_count_ == size_ && stack.reduction.reducer != Reducer::mean) counts = false;
    Size count = std::min(most, stack.entries - first);
    stream.index = indices.advanced(first * indices.step);
    if (!streams || (stack.counted && counts)) {
      indices.read(first, count, slots_);
      stream.index = indices_at(slots_, size_);
      if (stack.ignores()) stream.index.ignored = size_;
    }
    if (stack.counted && counts) begin_new_slots(count);
    if (streams) {
      stream.source = line_.source + first * line_.source_step;
      stream.count = count;
      if (!stack.packed) {
        prefetch_bytes(stream.source, count * line_.source_step,
                       step == stack.itemsize ? count * line_.source_step : 0);
        Rows all{stream.source, 0, consecutive.data(), 1, 0, count * line_.width};
        stack.arithmetic.widen(terms_.data(), all, step);
        stream.source = terms_.data();
        stream.source_step = line_.width * stack.arithmetic.size;
      }
      stack.arithmetic.stream(table_, stream);
    } else {
      if (line_.arg) std::iota(entries_, entries_ + count, first);
      if (line_.take.data) line_.take.read(first, count, taken_);
      combine(source_rows(first, line_.take.data ? taken_ : nullptr, count),
              weight_rows(first, nullptr, count));
    }
  }
  if (stack.counted) counts_[size_] = 0;
}

void Window::offer_consecutive(const Indices& slots, Size first, Size count) {
  stack_.arithmetic.stream(
      table_, {slots, line_.source + first * line_.source_step, line_.source_step, count,
               line_.width, line_.weight, far_table_});
}

void Window::flush() {
  Size count = std::exchange(pending_, 0);
  if (line_.take.data) line_.take.gather(entries_, count, taken_);
  if (stack_.counted) begin_new_slots(count);
  combine(source_rows(0, line_.take.data ? taken_ : entries_, count),
          weight_rows(0, entries_, count));
}

// Counts the first `count` of slots_, and begins those that are met for the first time.
void Window::begin_new_slots(Size count) {
  Size *counts = counts_.data(), *touched = touched_.data(), seen = touched_count_, all = seen;
  if (new_slots_are_rare_ && stack_.reduction.reducer != Reducer::mean) {
    // Only a mean needs true counts, and a loop that just reads them is faster.
#pragma GCC unroll 4
    for (Size k = 0; k < count; ++k) {
      if (__builtin_expect(counts[slots_[k]] != 0, 1)) continue;
      touched[all++] = slots_[k];
      counts[slots_[k]] = 1;
    }
  } else if (new_slots_are_rare_) {
#pragma GCC unroll 4
    for (Size k = 0; k < count; ++k) {
      if (__builtin_expect(counts[slots_[k]]++ == 0, 0)) touched[all++] = slots_[k];
    }
  } else {
    for (Size k = 0; k < count; ++k) {
      touched[all] = slots_[k];
      all += counts[slots_[k]]++ == 0;
    }
  }
  new_slots_are_rare_ = (all - seen) * entries_per_rare_slot < count;
  touched_count_ = all;
  begin_slots_from(seen);
}

// Begins the touched slots that come after the first `seen`.
void Window::begin_slots_from(Size seen) {
  bool self = stack_.reduction.include_self;
  if (stack_.direct && self) return;
  stack_.arithmetic.begin(table_, target_, touched_.data() + seen, touched_count_ - seen,
                          line_.width, self);
}

// The rows with these numbers, or else those from row `first` on.
Rows Window::source_rows(Size first, const Size* numbers, Size count) const {
  const Size step = line_.source_step, known = stack_.far_source ? count : 0;
  if (numbers) return {line_.source, step, numbers, count, known, line_.width};
  return {line_.source + first * step, step, consecutive.data(), count, known, line_.width};
}

// The weights of the entries with these numbers, or else of those from `first` on.
Rows Window::weight_rows(Size first, const Size* numbers, Size count) const {
  const Size step = line_.weight_step;
  if (numbers) return {line_.weight, step, numbers, count, count, heads_};
  return {line_.weight + first * step, step, consecutive.data(), count, 0, heads_};
}

// Some entries' weights as packed accumulators, or null if the reduction has none.
const char* Window::load_weights(const Rows& weights) {
  if (!weights.data) return nullptr;
  const Arithmetic& arithmetic = stack_.arithmetic;
  const Size head_step = stack_.row.step[of::weight];
  char* factors = factors_.data();
  if (stack_.reduction.weight.ndim == 0) {
    copy(factors, weights.data, {{weights.count, {arithmetic.size, 0}}}, arithmetic.size);
    return factors;
  }
  bool packed = weights.numbers == consecutive.data() && !arithmetic.widens &&
                weights.step == heads_ * arithmetic.size &&
                (heads_ == 1 || head_step == arithmetic.size);
  if (packed) return weights.data;
  arithmetic.widen(factors, weights, head_step);
  return factors;
}

// Packs rows of the source as accumulators.
void Window::pack(char* terms, const Rows& rows) const {
  const Size size = stack_.itemsize, column_step = stack_.row.step[of::source];
  if (stack_.arithmetic.widens || size > 4 || rows.step != size || rows.width == 1 ||
      !rows.is_in_order()) {
    return stack_.arithmetic.widen(terms, rows, column_step);
  }
  // Each column lies together in memory, so this is a transposition. That pays for short elements.
  for (Size j = 0; j < rows.width && rows.count * size >= cache_line; ++j) {
    prefetch_bytes(rows.at(0), j * column_step + rows.count * size, rows.count * size);
  }
  copy(terms, rows.at(0),
       {{rows.width, {size, column_step}}, {rows.count, {rows.width * size, size}}}, size);
}

// Combines rows into the slots listed in slots_. If there is an arg, entries_ has their numbers.
void Window::combine(Rows rows, Rows weights) {
  const Reduction& r = stack_.reduction;
  const Arithmetic& arithmetic = stack_.arithmetic;
  for (Size first = 0; first < rows.count; first += rows_at_once_) {
    Size length = std::min(rows_at_once_, rows.count - first);
    const char* factors = load_weights(weights.part(first, length));
    Batch part{slots_ + first, rows.part(first, length), factors, heads_, far_table_};
    // Rows that cannot be combined as they lie are first packed, a cacheful at a time.
    if (!stack_.packed) {
      char* terms = terms_.data();
      pack(terms, part.rows);
      if (factors) arithmetic.multiply(terms, factors, length * heads_, rows.width / heads_);
      part.rows = {terms, rows.width * arithmetic.size, consecutive.data(), length, 0, rows.width};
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
  for (Size k = 0; mean && k < count; ++k) {
    if (counts_[touched[k]] > most_in_serial_mean) stack.reduction.met_large_group = true;
    counts_[touched[k]] += stack.reduction.include_self;
  }
  if (stack.widens_table) {
    stack.arithmetic.narrow(target_.data, table_.data, size_ * line_.width);
  } else if (mean || !stack.direct) {
    stack.arithmetic.finish(table_, target_, touched, count, line_.width,
                            mean ? counts_.data() : nullptr);
  }
  for (Size k = 0; k < count; ++k) counts_[touched[k]] = 0;
}

}  // namespace stridewise
