// Lays a call out as lines, and shares those among threads.
#include "statistics/statistics.h"

#include "plan.h"
#include "statistics/record_table.h"

namespace stridewise {
namespace {

constexpr Size widest_row = 256;

// Each owner of a range of slots reads the whole index, so more of them pay only for wider rows.
constexpr Size most_owners_of_elements = 4, columns_an_owner = 2;

// Threads share out entries only if each gets this many for every record that it must then merge.
constexpr Size entries_a_merged_record = 2;

// If merging rounds, a line's entries are cut into at most 64 blocks. Each has at least 2^17
// entries, and 32 for each slot, so that one thread loses little by the merging. Results of more
// than 512 KB are never cut, so that `reduce` gives the same bits for them.
constexpr Size most_blocks = 64, least_block = 1 << 17, entries_a_slot_of_a_block = 32;
constexpr Size most_bytes_in_blocks = 512 << 10;

void check_shapes(const Statistics& call) {
  const Array &source = call.source, &first = call.outputs[0].array;
  require(0 <= call.dim && call.dim < source.ndim, "statistics: no such dim");
  require(call.index.ndim == 1 || call.index.ndim == source.ndim, "statistics: the index's rank");
  const Size entries = call.index.shape[call.index.ndim == 1 ? 0 : call.dim];
  auto check = [&](const Array& array, Size along, bool broadcasts = false) {
    require(array.ndim == source.ndim, "statistics: ranks differ");
    for (int d = 0; d < source.ndim; ++d) {
      Size size = d == call.dim ? along : source.shape[d];
      require(array.shape[d] == size || (broadcasts && array.shape[d] == 1),
              "statistics: shapes differ");
    }
  };
  require(call.take ? call.take.ndim == 1 && call.take.shape[0] == entries
                    : source.shape[call.dim] == entries,
          "statistics: the entries' number");
  check(first, first.shape[std::min(call.dim, std::max(first.ndim - 1, 0))]);
  for (const Output& output : call.outputs) {
    check(output.array, first.shape[call.dim]);
    require(output.array.is_contiguous() || first.size() == 0, "statistics: a strided output");
    require(!call.start || (output.statistic == Statistic::mean && call.missing == Missing::none &&
                            !call.mask),
            "statistics: a start is for a plain mean");
  }
  if (call.index.ndim > 1) check(call.index, entries);
  if (call.weight) check(call.weight, entries, true);
  if (call.mask) check(call.mask, source.shape[call.dim]);
  if (call.start) check(call.start, first.shape[call.dim]);
}

Axis axis_of(const Statistics& call, int d) {
  auto step = [d](const Array& array) { return array ? array.strides[d] : 0; };
  const Array& output = call.outputs[0].array;
  return {call.source.shape[d],
          {step(call.source), step(call.weight), step(call.mask),
           index_step(call.index, d, call.dim), step(call.start), step(output) / output.itemsize}};
}

// Removes from the axes the one that is best read as a row, if any is.
Axis take_row(Axes& across, const Axis& along) {
  for (int a = 0; a < across.size(); ++a) {
    Size step = std::abs(across[a].step[step_of::source]);
    bool nearer = step <= std::abs(along.step[step_of::source]) || along.size == 1;
    if (nearer && across[a].step[step_of::index] == 0) return across.take(a);
  }
  return across.take(-1);
}

// How many threads divide a line's slots among them. Each sifts its own entries from the rest,
// which pays only if an entry is much work. Wide rows are divided further, until all threads'
// records fit the shared cache.
Size owners_of_a_line(const RecordFormat& format, Size width, Size table_bytes, int threads,
                      Size lines) {
  const Size to_fill_threads = ceil_div(threads, lines);
  if (width > 1) {
    Size to_fit = ceil_div(table_bytes * threads, settings.shared_cache);
    return std::min(std::max(to_fill_threads, to_fit),
                    std::max(most_owners_of_elements, width / columns_an_owner));
  }
  bool pays = is_far(table_bytes) && (format.laborious() || threads >= most_owners_of_elements);
  return pays ? std::min(to_fill_threads, most_owners_of_elements) : 1;
}

// Into how many runs a line's entries are cut, for records that can be merged.
Size runs_of_a_line(const LinePlan& plan, Size lines, Size owners, int threads) {
  const Size entries = plan.along.size;
  if (plan.format.merge_rounds()) {
    const Array& result = plan.call.outputs[0].array;
    if (lines > 1 || result.size() * std::max<Size>(result.itemsize, 8) > most_bytes_in_blocks)
      return 1;
    const Size block = std::max(least_block, entries_a_slot_of_a_block * plan.slots);
    Size blocks = 1;  // a power of two, which most counts of threads divide
    while (blocks < most_blocks && 2 * blocks * block <= entries) blocks *= 2;
    return blocks;
  }
  const Size runs = std::min<Size>(threads, entries / plan.slots / entries_a_merged_record);
  return lines < threads && runs >= lines * owners ? runs : 1;
}

// Each table takes a run of entries for all slots, and the runs are merged in order.
void share_entries(const LinePlan& plan, const Offsets& line, Size width, int threads,
                   const std::vector<std::unique_ptr<RecordTable>>& tables) {
  const Size entries = plan.along.size, runs = tables.size(), run = ceil_div(entries, runs);
  parallel_each(runs, threads, [&](Size piece) {
    tables[piece]->open(line, width, 0, plan.slots);
    tables[piece]->enter(std::min(entries, piece * run), std::min(entries, (piece + 1) * run));
  });
  int merging = std::min(threads, threads_for(runs * plan.slots * plan.slot_bytes()));
  parallel_ranges(plan.slots, merging, [&](Size begin, Size end) {
    for (Size piece = 1; piece < runs; ++piece) tables[0]->merge(*tables[piece], begin, end);
    tables[0]->close(begin, end);
  });
}

}  // namespace

void summarise(const Statistics& call) {
  check_shapes(call);
  const Array& first = call.outputs[0].array;
  const Size slots = first.shape[call.dim];
  if (first.size() == 0) {
    if (call.take) check_index(call.take, call.source.shape[call.dim], call.ignored_take);
    check_index(call.index, slots, call.ignored);
    return;
  }

  Axes across;
  for (int d = 0; d < first.ndim; ++d) {
    if (d != call.dim) across.push_back(axis_of(call, d));
  }
  simplify(across);
  Axis along = axis_of(call, call.dim);
  if (call.take) along.size = call.take.shape[0];
  const Axis row = take_row(across, along);
  const RecordFormat format = format_for(call, row.size);
  const LinePlan plan{call, format, along, {std::min(row.size, widest_row), row.step}, slots};
  across.insert(0, stretches_of(row, plan.row.size));
  auto width_at = [&](const Offsets& line) { return std::min(widest_row, row.size - line.back()); };

  const Size lines = across.count(), width = plan.row.size;
  Size table_bytes;
  if (__builtin_mul_overflow(slots, 2 * plan.slot_bytes(), &table_bytes)) throw std::bad_alloc();
  table_bytes /= 2;
  const Size line_bytes = along.size * (width * call.source.itemsize + call.index.itemsize);
  const int threads = threads_for(lines * (line_bytes + table_bytes));

  const Size owners = owners_of_a_line(format, width, table_bytes, threads, lines);
  const bool merges = format.mergeable() && !call.start;
  const Size runs = merges ? runs_of_a_line(plan, lines, owners, threads) : 1;
  if (runs > 1 || (lines * owners == 1 && threads > 1)) {
    std::vector<std::unique_ptr<RecordTable>> tables;
    for (Size n = 0; n < runs; ++n) tables.push_back(std::make_unique<RecordTable>(plan, slots));
    Cursor cursor(across, 0);
    for (Size n = 0; n < lines; ++n, cursor.next()) {
      share_entries(plan, cursor.offset, width_at(cursor.offset), threads, tables);
    }
    return;
  }

  const Size range = ceil_div(slots, owners), ranges = ceil_div(slots, range);
  const int workers = int(std::min<Size>(threads, lines * ranges));
  PerThread<RecordTable> tables(workers, plan, range);
  parallel_ranges(lines * ranges, workers, [&](Size begin, Size end) {
    RecordTable& table = tables.local();
    for (Size piece = begin; piece < end; ++piece) {
      const Offsets line = Cursor(across, piece / ranges).offset;
      Size first_slot = piece % ranges * range;
      Size size = std::min(range, slots - first_slot);
      table.open(line, width_at(line), first_slot, first_slot + size);
      table.enter(0, along.size);
      table.close(0, size);
    }
  });
}

}  // namespace stridewise
