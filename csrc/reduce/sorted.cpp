#include "reduce/sorted.h"

#include <limits>
#include <numeric>

#include "movers.h"
#include "tally.h"

namespace stridewise {
namespace {

// Each part visits every slot, so it must have at least this many entries a slot to be worth it.
constexpr Size least_entries_per_slot = 3;

// With many slots, the place that an entry goes to is prefetched this many entries ahead.
constexpr Size places_ahead = 16;

// Whether each entry has a single weight, the same on every line.
bool has_plain_weights(const LineStack& stack) {
  auto shares_weights = [](const Axis& axis) { return axis.step[of::weight] == 0; };
  return stack.along[of::weight] != 0 && stack.span == 0 &&
         std::all_of(stack.lines.begin(), stack.lines.end(), shares_weights);
}

// Whether the take and the weights, once sorted, are all that is needed of an entry.
bool needs_no_order(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  return r.take && !r.arg && r.source.shape[r.dim] <= std::numeric_limits<std::int32_t>::max() &&
         (stack.along[of::weight] == 0 || has_plain_weights(stack));
}

}  // namespace

Size SortedEntries::most_parts(const LineStack& stack) {
  return stack.entries / least_entries_per_slot / stack.slots;
}

SortedEntries::SortedEntries(const LineStack& stack, int threads)
    : stack_(stack),
      parts_(stack.reduction.offsets ? 1 : std::clamp<Size>(most_parts(stack), 1, threads)),
      weight_width_(!stack.reduction.offsets && needs_no_order(stack) && has_plain_weights(stack)
                        ? stack.itemsize
                        : 0),
      sorts_take_(needs_no_order(stack)),
      offsets_(stack.reduction.offsets ? 0 : parts_.size() * (stack.slots + 2)),
      numbers_(stack.reduction.offsets ? 0 : stack.entries),
      weights_(stack.entries * weight_width_) {
  if (stack.reduction.offsets) {
    adopt();
  } else {
    note(Event::visit, stack.entries);
    parallel_each(parts_.size(), threads, [&](Size part) { sort_part(part); });
  }
}

void SortedEntries::adopt() {
  const Reduction& r = stack_.reduction;
  auto one_an_entry = [&](const Array& array, Size limit) {
    require(!array || array.size() == stack_.entries, "reduce: a sort has the wrong length");
    return array ? indices_of(array, limit) : Indices{};
  };
  require(r.offsets.size() == stack_.slots + 1, "reduce: offsets has the wrong length");
  require(!r.sorted_take || r.take, "reduce: a sorted take needs a take");
  const Array& weights = r.sorted_weight;
  require(!weights || (weights.size() == stack_.entries && weights.is_contiguous() &&
                       weights.itemsize == stack_.itemsize),
          "reduce: the sorted weights do not match");
  const Indices offsets = indices_of(r.offsets, stack_.entries + 1);
  parts_[0] = {0,
               offsets[stack_.slots],
               offsets,
               one_an_entry(r.order, stack_.entries),
               one_an_entry(r.sorted_take, stack_.first.take.limit),
               has_plain_weights(stack_) ? weights.data : nullptr};
}

void SortedEntries::sort_part(Size part) {
  const Line line = stack_.first;
  const Size parts = parts_.size(), entries = stack_.entries, slots = stack_.slots;
  const Size first = entries * part / parts, end = entries * (part + 1) / parts;
  // Ignored entries are sorted into a slot after the last.
  const EntrySlots index = stack_.entry_slots(line, slots);
  const Indices take = line.take.ignoring(stack_.reduction.ignored_take);
  std::int32_t *offsets = offsets_.data() + part * (slots + 2), *next = offsets + 1;
  std::int32_t* numbers = numbers_.data();
  char* weights = weights_.data();

  std::fill_n(next, slots + 1, 0);
  for_each_block(index, first, end, [&](Size, const Size* slot, Size count) {
    for (Size k = 0; k < count; ++k) ++next[slot[k]];
  });
  offsets[0] = std::int32_t(first);
  sum_before(next, slots + 1, offsets[0]);

  // If the index changes between the two passes, the results may be anything. They are read as
  // indices are, with a check on each, so whatever reads them still stays in bounds.
  const bool far = slots * cache_line > settings.cache;
  auto place_entries = [&](auto move_weight) {
    for_each_block(index, first, end, [&](Size entry, const Size* slot, Size count) {
      Size values[index_block];
      if (sorts_take_) {
        take.read(entry, count, values);
      } else {
        std::iota(values, values + count, entry);
      }
      const char* weight = line.weight + entry * line.weight_step;
      [=, &values, step = line.weight_step]() __attribute__((noinline)) {
        for (Size k = 0; k < count; ++k) {
          if (far && k + places_ahead < count) {
            std::uint64_t later = next[slot[k + places_ahead]];
            prefetch(numbers, later * sizeof *numbers);
            if (move_weight.width) prefetch(weights, later * move_weight.width);
          }
          Size place = next[slot[k]];
          if (place >= end) throw_bad_index();
          next[slot[k]] = std::int32_t(place + 1);
          numbers[place] = std::int32_t(values[k]);
          move_weight(weights + place * move_weight.width, weight + k * step);
        }
      }();
    });
  };
  with_word_mover(weight_width_, place_entries);

  SortedPart& sorted = parts_[part];
  sorted = {0,
            offsets[slots],
            indices_at(offsets, entries + 1),
            {},
            {},
            weight_width_ ? weights : nullptr};
  if (sorts_take_) {
    sorted.taken = indices_at(numbers, line.take.limit);
  } else {
    sorted.order = indices_at(numbers, entries);
  }
}

Size SortedEntries::entries_before(Size slot) const {
  Size total = 0;
  for (const SortedPart& part : parts_) total += part.offsets[slot] - part.offsets[0];
  return total;
}

}  // namespace stridewise
