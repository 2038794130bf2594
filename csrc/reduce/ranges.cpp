// The strategies that give each thread ranges of one line's slots.
#include "reduce/strategies.h"

namespace stridewise {
namespace {

// Work is cut into this many pieces a thread, so that threads finish at about the same time.
constexpr Size pieces_per_thread = 16;

// A bucket is cut up by slot if it has more than this many pieces' worth of entries.
constexpr Size large_bucket_pieces = 8;

// Each part of a bucket passes over all of the bucket's entries to find its own, so there are never
// more parts than this, however many threads there are.
constexpr Size most_parts_of_bucket = 3;

// Cuts [first, end) into at most `parts` ranges, each with about as many of the sampled slots.
std::vector<Size> balanced_cuts(std::vector<Size> sample, Size first, Size end, Size parts) {
  std::sort(sample.begin(), sample.end());
  std::vector<Size> cuts{first};
  for (Size part = 1; part < parts && !sample.empty(); ++part) {
    // A popular slot cannot be shared, so the cut goes on whichever side of it is nearer.
    auto ideal = sample.begin() + sample.size() * part / parts;
    auto [low, high] = std::equal_range(sample.begin(), sample.end(), *ideal);
    Size cut = *ideal + (high - ideal < ideal - low);
    if (cuts.back() < cut && cut < end) cuts.push_back(cut);
  }
  cuts.push_back(end);
  return cuts;
}

struct Task {
  Size bucket, first_slot, end_slot;
};

// The pieces of work, each a list of tasks. A bucket with more than its share is cut up by slot.
std::vector<std::vector<Task>> plan_pieces(const LineStack& stack, const Line& line,
                                           const Buckets& buckets, int threads) {
  std::vector<std::vector<Task>> pieces(1);
  Size share =
           ceil_div(stack.entries + (line.start ? stack.slots : 0), pieces_per_thread * threads),
       filled = 0;
  auto add = [&](Task task, Size work) {
    if (filled + work > share && filled > 0) {
      pieces.emplace_back();
      filled = 0;
    }
    pieces.back().push_back(task);
    filled += work;
  };
  for (Size bucket = 0; bucket < buckets.count(); ++bucket) {
    Size first = buckets.first_slot(bucket), entries = buckets.entries_in(bucket);
    Size end = std::min(stack.slots, buckets.first_slot(bucket + 1));
    Size parts = std::min(ceil_div(entries, large_bucket_pieces * share), most_parts_of_bucket);
    if (parts < 2) {
      if (entries > 0 || line.start)
        add({bucket, first, end}, entries + (line.start ? end - first : 0));
      continue;
    }
    std::vector<Size> cuts = balanced_cuts(buckets.sample_slots(bucket), first, end, parts);
    for (std::size_t c = 1; c < cuts.size(); ++c) add({bucket, cuts[c - 1], cuts[c]}, share);
  }
  return pieces;
}

}  // namespace

void reduce_by_buckets(const LineStack& stack, const Line& line, Buckets& buckets,
                       const Windows& windows, int threads) {
  Line partitioned = buckets.partition(line, threads);
  std::vector<std::vector<Task>> pieces;
  try {
    if (threads > 1) pieces = plan_pieces(stack, line, buckets, threads);
  } catch (const std::bad_alloc&) {
    // The target may be partly written by now, and one thread needs no plan.
  }
  for (Size bucket = 0; pieces.empty() && bucket < buckets.count(); ++bucket) {
    if (!line.start && buckets.entries_in(bucket) == 0) continue;
    Size end = std::min(stack.slots, buckets.first_slot(bucket + 1));
    buckets.reduce(bucket, buckets.first_slot(bucket), end, partitioned, windows.local());
  }
  parallel_each(pieces.size(), threads, [&](Size piece) {
    for (const Task& task : pieces[piece]) {
      buckets.reduce(task.bucket, task.first_slot, task.end_slot, partitioned, windows.local());
    }
  });
}

void reduce_sorted(const LineStack& stack, const Line& line, const SortedEntries& sorted,
                   const Windows& windows, int threads) {
  // A slot costs about as much as an entry does, so pieces are cut by the sum of the two.
  auto slot_at = [&](Size work) {
    Size low = 0;
    for (Size high = stack.slots; low < high;) {
      Size middle = low + (high - low) / 2;
      if (sorted.entries_before(middle) + middle < work) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  Size window_slots = Size(1) << stack.window_bits;
  parallel_ranges(stack.entries + stack.slots, threads, [&](Size begin, Size end) {
    Window& window = windows.local();
    for (Size first = slot_at(begin), last = slot_at(end); first < last; first += window_slots) {
      window.open_sorted(line, first, std::min(last, first + window_slots));
      for (const SortedPart& part : sorted.parts()) window.offer_sorted(part);
      window.close();
    }
  });
}

}  // namespace stridewise
