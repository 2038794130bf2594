// A few wide rows are scattered into a copy of a large table, as in the gradient of an embedding.
// Most of the work is that copy. So each row of the result is written once, past the cache, with
// its entries applied on the way.
#include <limits>

#include "reduce/strategies.h"

namespace stridewise {
namespace {

// A row with entries is taken this many bytes at a time. No shorter row repays sorting the entries.
constexpr Size piece_bytes = 1024;

bool pays(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  const Size row_bytes = stack.row.size * stack.itemsize, bytes = stack.slots * row_bytes;
  auto is_packed = [&](int operand) { return stack.row.step[operand] == stack.itemsize; };
  return stack.first.start && stack.lines.empty() && !r.weight && !r.offsets &&
         stack.unweighted_in_order() && !stack.counts_matter() && is_packed(of::target) &&
         is_packed(of::start) && is_packed(of::source) && row_bytes >= piece_bytes &&
         stack.entries <= std::min<Size>(stack.slots, std::numeric_limits<std::int32_t>::max()) &&
         bypass_pays(bytes, bytes);
}

// `length` packed elements.
Rows one_row(const char* data, Size length) { return {data, 0, consecutive.data(), 1, 0, length}; }

// Writes the row of a slot that has the sorted entries [first, end).
void write_row(const LineStack& stack, const SortedPart& sorted, Size slot, Size first, Size end) {
  const Arithmetic& arithmetic = stack.arithmetic;
  const Line& line = stack.first;
  const Size size = stack.itemsize, row_bytes = stack.row.size * size;
  const char* start = line.start + slot * stack.along[of::start];
  char* target = line.target + slot * stack.along[of::target];
  if (end <= first) return store_uncached(target, start, row_bytes);

  // An accumulator is at most twice as wide as an element.
  alignas(cache_line) char held[2 * piece_bytes], spare[2 * piece_bytes];
  for (Size at = 0; at < row_bytes; at += piece_bytes) {
    const Size bytes = std::min(piece_bytes, row_bytes - at), length = bytes / size;
    prefetch_bytes(start, at + piece_bytes, bytes);
    arithmetic.widen(held, one_row(start + at, length), size);
    for (Size k = first, entry = sorted.order[k]; k < end; ++k) {
      const char* terms = line.source + entry * line.source_step + at;
      entry = sorted.order[std::min(k + 1, sorted.end - 1)];
      prefetch_bytes(line.source, entry * line.source_step + at, bytes);
      if (arithmetic.widens)
        arithmetic.widen(spare, one_row(std::exchange(terms, spare), length), size);
      arithmetic.combine({held, 0, arithmetic.size},
                         {consecutive.data(), one_row(terms, length), nullptr, 1, false});
    }
    if (arithmetic.widens) {
      std::memcpy(spare, start + at, bytes);
      arithmetic.narrow(spare, held, length);
    }
    store_uncached(target + at, arithmetic.widens ? spare : held, bytes);
  }
}

}  // namespace

bool try_row_by_row(const LineStack& stack) {
  if (!pays(stack)) return false;
  note(Event::row_by_row);
  note(Event::visit, stack.entries);
  const SortedEntries entries(stack, 1);
  const SortedPart& sorted = entries.parts()[0];
  const int threads = threads_for(stack.slots * stack.row_bytes());
  parallel_ranges(stack.slots, threads, [&](Size begin, Size end) {
    UncachedFence fence(true);
    for (Size slot = begin; slot < end; ++slot) {
      write_row(stack, sorted, slot, sorted.offsets[slot], sorted.offsets[slot + 1]);
    }
  });
  return true;
}

}  // namespace stridewise
