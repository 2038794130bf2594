// Chooses how to run a line of a reduction, from the width of its rows and the size of its table.
#include <cstdlib>
#include <limits>

#include "reduce/strategies.h"

namespace stridewise {
namespace {

// Below 8 grains of work, partitioning or sorting the entries costs more than a second thread
// saves.
constexpr Size least_grains_to_share = 8;

// Rows up to this long share cache lines, or prefetches, with their neighbours in the source.
// Threads that each read only some of them would each fetch nearly all of the source.
constexpr Size narrow_row_bytes = 2 * cache_line;

// One thread that reads the source in order beats this many threads that jump through it.
constexpr int serial_beats_threads = 4;

// A table of wide rows, or one that needs accumulators beside it, is reduced in the entries' own
// order only if it takes no more than this fraction of the shared cache budget.
constexpr Size shares_of_shared_cache = 4;

// The more threads wait, the smaller a table must be for one thread to beat them. Past this many
// the bound stays, since sharing a still smaller table would take several times the CPU time.
constexpr int most_threads_weighed = 16;

// Counts and accumulators are kept for a whole large table only if it has at most this many slots
// an entry. Otherwise clearing them would take longer than the entries do.
constexpr Size most_counted_slots_per_entry = 4;

// The more slots there are, the fewer threads can share our own sort. It keeps the idle threads
// waiting too long if there are more than this many threads for each one that sorts.
constexpr Size threads_per_sorter = 2;

// Whether an index is sorted, or nearly, is judged from this many pairs of neighbouring values.
constexpr Size sampled_pairs = 32;

// Whether nearly all neighbouring entries go to slots that are at most this far apart.
bool stays_within(const LineStack& stack, Size distance) {
  if (stack.entries <= sampled_pairs) return false;
  Indices index = stack.indices(stack.first);
  Size jumps = 0;
  for (Size pair = 0; pair < sampled_pairs; ++pair) {
    Size entry = (stack.entries - 1) / sampled_pairs * pair;
    Size from = index[entry], to = index[entry + 1];
    jumps += from >= 0 && to >= 0 && std::abs(to - from) > distance;
  }
  return jumps <= 1;
}

// Whether the table is swept through once.
bool sweeps_table(const LineStack& stack) {
  return stays_within(stack, (Size(1) << stack.window_bits) / 2);
}

// In a run of one index value, each entry would wait for the one before it to go through memory.
// Longer rows than this are enough work to hide that wait.
constexpr Size widest_run_bytes = 4 * cache_line;

bool comes_in_runs(const LineStack& stack) {
  return stack.entries * stack.lines.count() * stack.row_bytes() >= settings.grain / 8 &&
         stack.entries >= short_line && stack.row_bytes() <= widest_run_bytes && !stack.ignores() &&
         segments_for(stack, stack.widest) && stays_within(stack, 0);
}

// A sort pays if it lets rows of a cache line or more stay in registers for several entries. It
// writes to a cache line for each slot in turn, and those must all stay in the shared cache.
bool sort_pays(const LineStack& stack, int threads) {
  auto shares_index = [](const Axis& axis) { return axis.step[of::index] == 0; };
  return stack.row_bytes() >= cache_line && !stack.reduction.offsets &&
         SortedEntries::most_parts(stack) * threads_per_sorter >= threads &&
         stack.slots * cache_line <= settings.shared_cache &&
         stack.entries <= std::numeric_limits<std::int32_t>::max() &&
         std::all_of(stack.lines.begin(), stack.lines.end(), shares_index);
}

bool serial_is_best(const LineStack& stack, int threads) {
  const Reduction& r = stack.reduction;
  Size row_bytes = stack.row_bytes(), table_bytes = stack.slots * stack.slot_bytes();
  if (stack.counted && stack.slots > most_counted_slots_per_entry * stack.entries &&
      table_bytes > settings.cache)
    return false;
  if (stack.widens_table && stack.slots > stack.entries && is_far(table_bytes)) return false;
  if (!stack.counted && !r.start && stack.entries * row_bytes < settings.grain) return true;
  if (stack.entries * row_bytes < least_grains_to_share * settings.grain) threads = 1;
  const Size room = settings.shared_cache / shares_of_shared_cache;
  const int weighed = std::clamp(threads, 2, most_threads_weighed);
  const Size most = std::max<Size>(settings.cache, 2 * settings.shared_cache / weighed);

  // Moving an entry of a short row to another thread costs several times more than applying it.
  // That is repaid only by sparing trips to memory: for the table, or for rows gathered by a take.
  if (row_bytes < cache_line) {
    if (r.take && threads > 1 && stack.first.take.limit * row_bytes > room) return false;
    return table_bytes <= (stack.direct ? most : std::min(room, most)) ||
           (stack.streamable && sweeps_table(stack));
  }
  if (r.take && threads > 1) return false;
  bool narrow = row_bytes <= narrow_row_bytes || std::abs(stack.row.step[of::source]) > cache_line;
  // Jumping through narrow rows takes about five times the work of reading them in order.
  // And threads that share a small table by slots spend most of their time sorting.
  if (!is_far(table_bytes)) return true;
  if (threads > serial_beats_threads) return false;
  return (narrow || threads == 1) && table_bytes <= (narrow && stack.direct ? most : room);
}

}  // namespace

Strategy choose_strategy(const LineStack& stack, int threads) {
  const Reduction& r = stack.reduction;
  // A sorted order spares the table's cache misses, but reading short rows by it costs as many.
  if (r.offsets && (r.take || !r.order || stack.row_bytes() >= cache_line)) return Strategy::sorted;
  if (serial_is_best(stack, threads))
    return comes_in_runs(stack) ? Strategy::runs : Strategy::serial;
  return sort_pays(stack, threads) ? Strategy::sort_first : Strategy::buckets;
}

}  // namespace stridewise
