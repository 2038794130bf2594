// Shares a reduction's lines among threads, and runs each by the chosen strategy.
#include <optional>

#include "copy.h"
#include "reduce/strategies.h"

namespace stridewise {
namespace {

// Copying the start window by window leaves each in cache for its entries. That pays only if a
// line's table is at least 1/64 of the cache budget.
constexpr Size smallest_tables_per_cache = 64;

// It also needs the table to span at most this many times its bytes, in both the start and the
// target. Otherwise other lines would fetch the same cache lines again.
constexpr Size sparsest_table = 4;

// With this many lines a thread, whole lines share out evenly enough.
constexpr Size lines_per_thread = 4;

// A source is worth a copy that starts on a cache line if each row is gathered this many times.
constexpr Size takes_per_aligned_row = 12;

// Whether the source's rows would each lie in one cache line fewer if it started on one. NumPy
// aligns its arrays only to 16 bytes.
bool aligning_pays(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  return r.take && r.source.is_contiguous() && stack.along[of::source] % cache_line == 0 &&
         reinterpret_cast<std::uintptr_t>(r.source.data) % cache_line != 0 &&
         r.source.size() * r.source.itemsize <= settings.shared_cache &&
         stack.entries >= takes_per_aligned_row * stack.first.take.limit;
}

Event event_of(Strategy strategy) {
  switch (strategy) {
    case Strategy::serial:
      return Event::serial;
    case Strategy::runs:
      return Event::runs;
    case Strategy::buckets:
      return Event::buckets;
    case Strategy::sorted:
      return Event::sorted;
    case Strategy::sort_first:
      return Event::sort_first;
  }
  throw std::invalid_argument("reduce: unknown strategy");
}

// Whether to copy the whole start first, rather than window by window.
bool starts_early(const LineStack& stack) {
  Size target_row_bytes = stack.widest * stack.itemsize;
  bool tiny = stack.slots * target_row_bytes < settings.cache / smallest_tables_per_cache;
  Size spacing = std::max(std::abs(stack.along[of::target]), std::abs(stack.along[of::start]));
  bool spread_out = spacing > sparsest_table * target_row_bytes;
  bool transposed = stack.widest > 1 && std::abs(stack.row.step[of::start]) > stack.itemsize;
  return tiny || spread_out || transposed;
}

// Whole lines go straight to the arithmetic, with no window and nothing allocated.
void stream_lines(const LineStack& stack, int threads) {
  parallel_ranges(stack.lines.count(), threads, [&](Size begin, Size end) {
    Cursor cursor(stack.lines, begin);
    for (Size n = begin; n < end; ++n, cursor.next()) {
      Line line = stack.line(cursor.offset);
      stack.stream_whole({line.target, stack.along[of::target], 0}, line);
    }
  });
}

}  // namespace

void reduce(const Reduction& r) {
  check_known(r.reducer);
  if (r.target.size() == 0 || r.target.itemsize == 0) {
    if (r.take) check_index(r.take, r.source.shape[r.dim], r.ignored_take);
    return check_index(r.index, r.target.shape[r.dim], r.ignored);
  }
  LineStack stack(r);
  if (stack.entries == 0) return stack.start_in_place();
  if (try_strips(stack) || try_row_by_row(stack)) return;

  const Size aligned_bytes = aligning_pays(stack) ? r.source.size() * r.source.itemsize : 0;
  Scratch<char> aligned(aligned_bytes);
  if (aligned_bytes != 0) {
    copy(aligned.data(), r.source.data, {{aligned_bytes, {1, 1}}}, 1);
    stack.first.source = aligned.data();
  }

  Size lines = stack.lines.count(), table_bytes = stack.slots * stack.widest * stack.itemsize;
  bool start_early = starts_early(stack);
  Size entry_bytes = stack.row_bytes() + index_bytes + (stack.counted ? counting_bytes : 0);
  bool passes_over_table = (r.start && !start_early) || stack.widens_table;
  Size line_bytes = stack.entries * entry_bytes + (passes_over_table ? table_bytes : 0);
  int threads = threads_for(lines * line_bytes), within_line = threads_for(line_bytes);
  bool by_line = lines >= lines_per_thread * threads || lines % threads == 0 || within_line == 1 ||
                 is_serial(choose_strategy(stack, within_line));
  if (by_line && lines > 1) within_line = 1;
  Strategy strategy = choose_strategy(stack, within_line);
  note(event_of(strategy));
  note(Event::visit, lines * stack.entries);

  bool sorts = strategy == Strategy::sorted || strategy == Strategy::sort_first;
  bool piecewise = !is_serial(strategy);
  int across_lines = by_line ? int(std::min<Size>(threads, lines)) : 1;
  if (strategy == Strategy::serial && stack.streamable && (start_early || !r.start)) {
    stack.start_in_place();
    return stream_lines(stack, across_lines);
  }
  Windows windows(piecewise ? std::max(across_lines, within_line) : across_lines, stack,
                  piecewise ? std::min(stack.slots, Size(1) << stack.window_bits) : stack.slots,
                  piecewise);
  PerThread<Buckets> buckets(strategy == Strategy::buckets ? across_lines : 0, stack, within_line);
  std::optional<SortedEntries> sorted;
  if (sorts) sorted.emplace(stack, threads);
  if (start_early) stack.start_in_place();

  parallel_ranges(lines, across_lines, [&](Size begin, Size end) {
    Window& window = windows.local();
    Cursor cursor(stack.lines, begin);
    for (Size n = begin; n < end; ++n, cursor.next()) {
      Line line = stack.line(cursor.offset);
      if (sorted) {
        reduce_sorted(stack, line, *sorted, windows, within_line);
      } else if (strategy == Strategy::buckets) {
        reduce_by_buckets(stack, line, buckets.local(), windows, within_line);
      } else {
        window.open(line, 0, stack.slots);
        strategy == Strategy::runs ? window.offer_runs() : window.offer_all();
        window.close();
      }
    }
  });
}

}  // namespace stridewise
