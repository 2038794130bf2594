// Chooses how to run a reduction, from the width of its rows and the size of its table.
#include "reduce/strategies.h"

namespace stridewise {
namespace {

enum class Strategy { serial, buckets, sorted };

Strategy choose(const LineStack& stack, int threads) {
  const Reduction& r = stack.reduction;
  Size row_bytes = stack.row_bytes(), table_bytes = stack.slots * stack.slot_bytes();
  // A sorted order spares the table's cache misses, but reading the source by it costs as many.
  if (r.order && (r.take || row_bytes >= cache_line)) return Strategy::sorted;
  // Counts and accumulators for a whole table must not dwarf the entries.
  if (stack.counted && stack.slots > stack.entries && table_bytes > settings.cache)
    return Strategy::buckets;
  // A partition costs what a second thread gains, until the job is long enough for eight.
  if (stack.entries * row_bytes < 8 * settings.grain) threads = 1;
  if (r.take && threads > 1) return Strategy::buckets;

  // One thread that reads the source in order beats a few that jump through it, while the table
  // stays in the shared cache. That holds longest for rows that share cache lines with others.
  bool narrow = row_bytes <= 2 * cache_line || std::abs(stack.row.step[of::source]) > cache_line;
  if (threads > (narrow && table_bytes <= 2 * settings.cache ? 16 : 4)) return Strategy::buckets;
  Size room = (narrow && stack.direct ? 64 : narrow || threads == 1 ? 16 : 2) * settings.cache;
  bool few_in_place = !stack.counted && !r.start && stack.entries * row_bytes < settings.grain;
  return table_bytes <= room || few_in_place ? Strategy::serial : Strategy::buckets;
}

}  // namespace

void reduce(const Reduction& r) {
  check_known(r.reducer);
  if (r.target.size() == 0 || r.target.itemsize == 0) {
    if (r.take) check_index(r.take, r.source.shape[r.dim]);
    return check_index(r.index, r.target.shape[r.dim]);
  }
  LineStack stack(r);
  if (stack.entries == 0) return stack.start_in_place();
  if (try_strips(stack)) return;

  // Starting piece by piece pays only if the pieces are long, and lie together in memory.
  Size lines = stack.lines.count(), table_bytes = stack.slots * stack.widest * stack.itemsize;
  bool together = std::abs(stack.along[of::target]) <= 4 * stack.widest * stack.itemsize;
  bool in_order = stack.widest == 1 || std::abs(stack.row.step[of::start]) <= stack.itemsize;
  bool start_early = table_bytes < settings.cache / 64 || !together || !in_order;

  Size line_bytes =
      stack.entries * (stack.row_bytes() + 8) + (r.start && !start_early ? table_bytes : 0);
  int threads = threads_for(lines * line_bytes), within_line = threads_for(line_bytes);
  bool by_line = lines >= 4 * threads || lines % threads == 0 || within_line == 1 ||
                 choose(stack, within_line) == Strategy::serial;
  if (by_line && lines > 1) within_line = 1;
  Strategy strategy = choose(stack, within_line);

  bool piecewise = strategy != Strategy::serial;
  int across_lines = by_line ? int(std::min<Size>(threads, lines)) : 1;
  Windows windows(std::max(across_lines, within_line), stack,
                  piecewise ? std::min(stack.slots, Size(1) << stack.window_bits) : stack.slots);
  PerThread<Buckets> buckets(strategy == Strategy::buckets ? across_lines : 0, stack, within_line);
  if (start_early) stack.start_in_place();

  parallel_ranges(lines, across_lines, [&](Size begin, Size end) {
    Window& window = windows.local();
    Cursor cursor(stack.lines, begin);
    for (Size n = begin; n < end; ++n, cursor.next()) {
      Line line = stack.line(cursor.offset);
      if (strategy == Strategy::sorted) {
        reduce_sorted(stack, line, windows, within_line);
      } else if (strategy == Strategy::buckets) {
        reduce_by_buckets(stack, line, buckets.local(), windows, within_line);
      } else if (stack.streamable && !line.start) {  // no window, since lines may be tiny
        stack.arithmetic.stream({line.target, stack.along[of::target], 0}, stack.stream(line));
      } else {
        window.open(line, 0, stack.slots);
        window.offer_all();
        window.close();
      }
    }
  });
}

}  // namespace stridewise
