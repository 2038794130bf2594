// Reduction into a table far larger than the cache. Each bucket of slots is started, reduced and
// finished while it is in cache, so the table passes through memory once.
#include "reduce/strategies.h"

namespace stridewise {
namespace {

struct Task {
  Size bucket, first_slot, end_slot;
};

// The pieces of work, each a list of tasks. A bucket with more than its share is cut up by slot.
std::vector<std::vector<Task>> plan_pieces(const Layout& layout, const Line& line,
                                           const Buckets& buckets, int threads) {
  std::vector<std::vector<Task>> pieces(1);
  Size share = ceil_div(layout.entries + (line.start ? layout.slots : 0), 16 * threads), filled = 0;
  auto add = [&](Task task, Size work) {
    if (filled + work > share && filled > 0) pieces.emplace_back(), filled = 0;
    pieces.back().push_back(task);
    filled += work;
  };
  for (Size bucket = 0; bucket < buckets.count(); ++bucket) {
    Size first = buckets.first_slot(bucket), entries = buckets.entries_in(bucket);
    Size end = std::min(layout.slots, buckets.first_slot(bucket + 1));
    Size parts = threads == 1 ? 1 : ceil_div(entries, 8 * share);
    if (parts < 2) {
      if (entries > 0 || line.start)
        add({bucket, first, end}, entries + (line.start ? end - first : 0));
      continue;
    }
    std::vector<Size> sample;
    buckets.for_each_run(bucket, [&, stride = entries / 1024 + 1](Size length, auto entry_at) {
      for (Size k = 0; k < length; k += stride) sample.push_back(entry_at(k).slot);
    });
    std::vector<Size> cuts = balanced_cuts(std::move(sample), first, end, parts);
    for (std::size_t c = 1; c < cuts.size(); ++c) add({bucket, cuts[c - 1], cuts[c]}, share);
  }
  return pieces;
}

}  // namespace

void reduce_by_buckets(const Layout& layout, const Line& line, Buckets& buckets,
                       const Windows& windows, int threads) {
  buckets.deal(layout.indices(line), threads);
  auto pieces = plan_pieces(layout, line, buckets, threads);
  parallel_each(pieces.size(), threads, [&](Size piece) {
    Window& window = windows.local();
    for (const Task& task : pieces[piece]) {
      window.open(line, task.first_slot, task.end_slot);
      buckets.for_each_run(task.bucket, [&](Size length, auto at) { window.offer(length, at); });
      window.close();
    }
  });
}

}  // namespace stridewise
