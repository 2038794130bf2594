// Scatter of single elements, many lines at a time. A strip of neighbouring lines ("lanes") is one
// piece of work. Along a leading dim, one line alone would use a single element of every cache line
// that it reads. Along a short last dim, it would cost more to start than to run.
//
// The strip of the target is packed into a buffer if it needs accumulators, or if it is large: at a
// power-of-two stride it would not stay in cache.
#include <optional>

#include "copy.h"
#include "reduce/strategies.h"

namespace stridewise {
namespace {

// Strips are a multiple of this many lanes broad. Fewer lanes are not worth a loop across them.
constexpr Size lane_group = 8;

// A strip is at least two cache lines broad, as they are fetched in pairs, and at most this many
// lanes, beyond which longer loops gain nothing.
constexpr Size least_strip_bytes = 2 * cache_line, most_lanes = 512;

// Fewer entries than this are not worth a loop, so the inner loop runs across the lanes instead.
constexpr Size shortest_inner_loop = 4;

// Packing copies every slot twice, so it is ruled out above 32 * entries + 64 slots a line. Packing
// only to help the cache needs at least 12 entries, and at most 4 * entries + 64 slots.
constexpr Size most_slots_per_entry = 32, spare_slots = 64;
constexpr Size least_entries_to_pack = 12, dense_slots_per_entry = 4;

// Half-precision entries are widened this many at a time, to stay in the innermost cache.
constexpr Size widened_at_once = 2048;
static_assert(widened_at_once <= most_consecutive &&
              widened_at_once >= std::max(most_lanes, short_line));

struct Lanes {
  int axis;    // among the stack's lines, or -1 if strips are of no use
  bool inner;  // the inner loop runs across the lanes, rather than along a line
};

Lanes find_lanes(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  if (stack.row.size > 1 || stack.lines.empty() || r.take || r.weight || r.arg) return {-1, false};
  // A line whose slots stay in cache until its neighbours need them is best read in its own order.
  const bool slots_stay = stack.entries >= short_line &&
                          stack.along[of::source] == stack.itemsize &&
                          stack.slots * cache_line <= settings.cache && !stack.counted;
  for (int operand : {of::index, of::target}) {
    if (operand == of::target && slots_stay) return {-1, false};
    int a = fastest_axis(stack.lines, operand);
    bool faster = a >= 0 && std::abs(stack.lines[a].step[operand]) < std::abs(stack.along[operand]);
    if (faster && stack.lines[a].size >= lane_group) return {a, true};
  }
  for (int a = 0; a < stack.lines.size() && stack.entries < short_line; ++a) {
    if (stack.lines[a].size < many_lines) continue;
    bool source_adjoins =
        std::abs(stack.lines[a].step[of::source]) < std::abs(stack.along[of::source]);
    return {a, stack.entries < shortest_inner_loop ||
                   (source_adjoins && stack.lines[a].step[of::index] == 0)};
  }
  return {-1, false};
}

// To a window, a packed strip is one long line.
LineStack flattened(LineStack stack) {
  stack.along[of::target] = stack.itemsize;
  return stack;
}

// One thread's scratch space, and what it does with a strip.
class Strips {
 public:
  Strips(const LineStack& stack, Axis lanes, bool lanes_inner, Size breadth, bool pack)
      : stack_(stack),
        lanes_(lanes),
        lanes_inner_(lanes_inner),
        buffer_(pack ? stack.slots * breadth * stack.itemsize : 0),
        accumulators_(widens() ? stack.slots * breadth * stack.arithmetic.size : 0),
        terms_(widens() ? widened_at_once * stack.arithmetic.size : 0) {
    if (stack.reduction.reducer == Reducer::mean) {
      window_.emplace(flat_.emplace(flattened(stack)), stack.slots * breadth);
    } else if (!stack.reduction.include_self) {
      stack.arithmetic.begin({identity_, 0, 0}, {}, consecutive.data(), 1, 1, false);
    }
  }

  void reduce_in_place(const Line& line, Size length, bool warms) {
    const Table table{line.target, stack_.along[of::target], lanes_.step[of::target]};
    if (line.start) fill(table, line, length);
    for (Size at = 0; warms && !line.start && at < length * table.column_step; at += cache_line) {
      prefetch_far(table.data, at);
    }
    stream(table, line, length);
  }

  void reduce_packed(const Line& line, Size length) {
    const Size size = stack_.itemsize, cells = length * stack_.slots;
    auto packed = [&](char* data, Size width) {
      bool lanes_adjoin = std::abs(lanes_.step[of::target]) < std::abs(stack_.along[of::target]);
      return lanes_adjoin ? Table{data, length * width, width}
                          : Table{data, width, stack_.slots * width};
    };
    Table table = packed(buffer_.data(), size);
    fill(table, line, length);
    if (window_) {
      average(table, line, length);
    } else if (widens()) {
      char* wide = accumulators_.data();
      stack_.arithmetic.widen(wide, {table.data, 0, consecutive.data(), 1, 0, cells}, size);
      stream(packed(wide, stack_.arithmetic.size), line, length);
      stack_.arithmetic.narrow(table.data, wide, cells);
    } else {
      stream(table, line, length);
    }
    copy(line.target, table.data,
         {{length, {lanes_.step[of::target], table.column_step}},
          {stack_.slots, {stack_.along[of::target], table.slot_step}}},
         size);
  }

 private:
  bool widens() const {
    return stack_.arithmetic.widens && stack_.reduction.reducer != Reducer::mean;
  }

  // Gives a table the strip's first values: the start, or else the target's own.
  void fill(Table table, const Line& line, Size length) const {
    int from = line.start ? of::start : of::target;
    copy(table.data, line.start ? line.start : line.target,
         {{length, {table.column_step, lanes_.step[from]}},
          {stack_.slots, {table.slot_step, stack_.along[from]}}},
         stack_.itemsize);
  }

  // The strip's entries, for a table whose columns are the lanes.
  Grid grid_of(Table table, const Line& line, Size length) const {
    Grid::Loop across{length, table.column_step, lanes_.step[of::source], lanes_.step[of::index]};
    Grid::Loop along{stack_.entries, 0, stack_.along[of::source], stack_.along[of::index]};
    return {line.source,
            line.index,
            stack_.reduction.index.dtype,
            stack_.reduction.ignored,
            stack_.slots,
            lanes_inner_ ? across : along,
            lanes_inner_ ? along : across};
  }

  void stream(Table table, const Line& line, Size length) {
    const Arithmetic& arithmetic = stack_.arithmetic;
    const Grid grid = grid_of(table, line, length);
    // Leaving out a slot's own value needs no counts: the identity is first scattered over it.
    if (!stack_.reduction.include_self) {
      Grid resets = grid;
      resets.source = identity_;
      resets.inner.source_step = resets.outer.source_step = 0;
      arithmetic_for(DType::opaque, arithmetic.size, Reducer::assign).stream_grid(table, resets);
    }
    if (!arithmetic.widens) return arithmetic.stream_grid(table, grid);

    Grid part = grid;
    part.source = terms_.data();
    part.inner.source_step = arithmetic.size;
    part.outer.source_step = grid.inner.size * arithmetic.size;
    for (Size done = 0, most = widened_at_once / grid.inner.size; done < grid.outer.size;
         done += most) {
      part.outer.size = std::min(most, grid.outer.size - done);
      part.index = grid.index + done * grid.outer.index_step;
      Rows rows{grid.source + done * grid.outer.source_step,
                grid.outer.source_step,
                consecutive.data(),
                part.outer.size,
                part.outer.size,
                grid.inner.size};
      arithmetic.widen(terms_.data(), rows, grid.inner.source_step);
      arithmetic.stream_grid({table.data + done * grid.outer.table_step, table.slot_step, 0}, part);
    }
  }

  // A mean needs counts, which a window keeps.
  void average(Table table, const Line& line, Size length) {
    Line flat = line;
    flat.target = table.data;
    flat.start = nullptr;
    flat.source_step = 1;  // an entry's number is its source's offset
    window_->open(flat, 0, stack_.slots * length);
    const Size slot_step = table.slot_step / stack_.itemsize;
    const Grid grid =
        grid_of({nullptr, slot_step, table.column_step / stack_.itemsize}, line, length);
    for (Size o = 0; o < grid.outer.size; ++o) {
      const Grid::Loop inner = grid.inner;
      const Indices index{grid.index + o * grid.outer.index_step, inner.index_step, grid.index_type,
                          grid.slots, grid.ignored};
      for_each_block(index, 0, inner.size, [&](Size first, const Size* slots, Size count) {
        Size cell = o * grid.outer.table_step + first * inner.table_step;
        Size offset = o * grid.outer.source_step + first * inner.source_step;
        window_->offer(count, [=](Size k) {
          Size own = cell + k * inner.table_step + slots[k] * slot_step;
          return Entry{either<Size>(slots[k] < 0, -1, own), offset + k * inner.source_step};
        });
      });
    }
    window_->close();
  }

  const LineStack& stack_;
  Axis lanes_;
  bool lanes_inner_;
  Scratch<char> buffer_, accumulators_, terms_;
  char identity_[sizeof(double[2])]{};
  std::optional<LineStack> flat_;
  std::optional<Window> window_;
};

}  // namespace

bool try_strips(LineStack& stack) {
  auto [axis, lanes_inner] = find_lanes(stack);
  if (axis < 0) return false;
  Axes strips = stack.lines;
  Axis lanes = strips.take(axis);
  Size line_bytes = stack.entries * (stack.itemsize + index_bytes) + stack.slots * stack.itemsize;
  int threads = threads_for(stack.lines.count() * line_bytes);

  bool mean = stack.reduction.reducer == Reducer::mean, must_pack = mean || stack.arithmetic.widens;
  Size lane_bytes =
      stack.slots * (stack.itemsize + (stack.arithmetic.widens ? stack.arithmetic.size : 0) +
                     (mean ? counting_bytes : 0));
  Size share =
      ceil_div(ceil_div(lanes.size, ceil_div(threads, strips.count())), lane_group) * lane_group;
  Size broadest = std::min({share, lanes.size, most_lanes});
  Size least = lanes_inner ? least_strip_bytes / stack.arithmetic.size : lane_group;
  Size breadth =
      std::min(std::max(settings.cache / lane_bytes / lane_group * lane_group, least), broadest);
  bool affordable = stack.slots <= most_slots_per_entry * stack.entries + spare_slots &&
                    breadth * lane_bytes <= settings.shared_cache / 2;
  if (must_pack && !affordable) return false;
  bool helps_cache = lanes_inner && is_far(lanes.size * lane_bytes) &&
                     stack.entries >= least_entries_to_pack &&
                     stack.slots <= dense_slots_per_entry * stack.entries + spare_slots;
  // If each line's slots lie together, so does a whole strip, as it would in the buffer.
  bool compact = std::abs(stack.along[of::target]) == stack.itemsize;
  // Threads would keep taking from each other the cache lines in which their strips meet.
  bool contended = threads > 1 && strips.count() < threads && !compact &&
                   stack.entries > most_entries_per_contended_slot * stack.slots;
  bool pack = must_pack || (affordable && !compact && (helps_cache || contended));
  if (!pack && !helps_cache) breadth = broadest;
  note(Event::strips);
  note(Event::visit, stack.lines.count() * stack.entries);
  strips.insert(axis, stretches_of(lanes, breadth));  // keeps the order of the target in memory
  threads = int(std::min<Size>(threads, strips.count()));
  PerThread<Strips> workers(threads, stack, lanes, lanes_inner, breadth, pack);
  // A strip that is one block of memory is brought into cache in order, just before it is used.
  auto is_one_block = [&](int operand) {
    return stack.along[operand] == stack.itemsize &&
           lanes.step[operand] == stack.slots * stack.itemsize &&
           breadth * lane_bytes <= settings.cache;
  };
  const bool warms = helps_cache && is_one_block(of::target);
  if (!pack && !(is_one_block(of::target) && is_one_block(of::start))) stack.start_in_place();
  if (pack && stack.first.start) touch_pages(stack.reduction.target);

  parallel_ranges(strips.count(), threads, [&](Size begin, Size end) {
    Strips& worker = workers.local();
    Cursor strip(strips, begin);
    for (Size s = begin; s < end; ++s, strip.next()) {
      Offsets offset = strip.offset;
      Size first_lane = std::exchange(offset.back(), 0);  // line() would take it for a column
      Size length = std::min(breadth, lanes.size - first_lane);
      Line line = stack.line(offset);
      pack ? worker.reduce_packed(line, length) : worker.reduce_in_place(line, length, warms);
    }
  });
  return true;
}

}  // namespace stridewise
