// Element scatter along a leading dim. One line alone would use a single element of every cache
// line it reads, so a strip of neighbouring lines ("lanes") advances together. The strip of the
// target is packed into a buffer if that pays: at a power-of-two stride it would not stay in cache.
#include "copy.h"
#include "reduce/strategies.h"

namespace stridewise {
namespace {

// Strips are a multiple of this many lanes broad. Fewer lanes are not worth a loop across them.
constexpr Size lane_group = 8;

// A strip is at least two cache lines broad, as they are fetched in pairs, and at most this many
// lanes, beyond which longer runs gain nothing.
constexpr Size least_strip_bytes = 2 * cache_line, most_lanes = 512;

// Lines with fewer entries than this cost less side by side than one after another, if there are
// many of them. They are also too short to repay packing.
constexpr Size short_line = 12, many_lines = 32;

// Packing copies every slot twice, so it is ruled out if a line has more slots than 4 an entry plus
// 64, or if the buffer would take more than half of the shared cache budget.
constexpr Size most_slots_per_entry = 4, spare_slots = 64;

// The index and source are prefetched this many runs ahead, up to this many lanes of each.
constexpr Size runs_ahead = 8, most_lanes_prefetched = 128;

int lane_axis(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  if (stack.row.size > 1 || stack.lines.empty() || r.take || r.weight || r.arg) return -1;
  for (int operand : {of::index, of::target}) {
    int a = fastest_axis(stack.lines, operand);
    bool faster = a >= 0 && std::abs(stack.lines[a].step[operand]) < std::abs(stack.along[operand]);
    if (faster && stack.lines[a].size >= lane_group) return a;
  }
  return stack.entries < short_line && stack.lines[0].size >= many_lines ? 0 : -1;
}

// To a window, a packed strip is one long line.
LineStack flattened(LineStack stack) {
  stack.along[of::target] = stack.itemsize;
  return stack;
}

class Strips {
 public:
  Strips(const LineStack& stack, Axis lanes, Size breadth, bool pack)
      : stack_(stack),
        lanes_(lanes),
        breadth_(breadth),
        flat_(flattened(stack)),
        window_(flat_, stack.slots * breadth),
        buffer_(pack ? stack.slots * breadth * stack.itemsize : 0),
        slots_(breadth) {}

  void reduce_in_place(const Line& line, Size length) {
    stream({line.target, stack_.along[of::target], lanes_.step[of::target]}, line, length);
  }

  void reduce_packed(const Line& line, Size length) {
    Size size = stack_.itemsize;
    Table table{buffer_.data(), breadth_ * size, size};
    int from = line.start ? of::start : of::target;
    copy(table.data, line.start ? line.start : line.target,
         {{length, {size, lanes_.step[from]}},
          {stack_.slots, {table.slot_step, stack_.along[from]}}},
         size);
    stack_.streamable ? stream(table, line, length) : count_and_reduce(table, line, length);
    copy(line.target, table.data,
         {{length, {lanes_.step[of::target], size}},
          {stack_.slots, {stack_.along[of::target], table.slot_step}}},
         size);
  }

 private:
  // Calls body(indices, offset of the source) for each entry's run across the lanes.
  template <class Body>
  void for_each_run(const Line& line, Size length, Body body) {
    Indices run{line.index, lanes_.step[of::index], stack_.reduction.index.dtype, stack_.slots};
    Size index_step = stack_.along[of::index], source_step = stack_.along[of::source];
    Size warm = std::min<Size>(length, most_lanes_prefetched);
    for (Size e = 0; e < stack_.entries; ++e, run = run.advanced(index_step)) {
      prefetch_bytes(run.data, runs_ahead * index_step, warm * stack_.reduction.index.itemsize);
      prefetch_bytes(line.source, (e + runs_ahead) * source_step, warm * stack_.itemsize);
      body(run, e * source_step);
    }
  }

  void stream(Table table, const Line& line, Size length) {
    for_each_run(line, length, [&](const Indices& run, Size offset) {
      stack_.arithmetic.stream(table, {run, line.source + offset, lanes_.step[of::source], length,
                                       1, nullptr, table.column_step, false});
    });
  }

  void count_and_reduce(Table table, const Line& line, Size length) {
    Line flat = line;
    flat.target = table.data;
    flat.start = nullptr;
    flat.source_step = 1;  // an entry's number is its source's offset
    window_.open(flat, 0, stack_.slots * breadth_);
    Size* slots = slots_.data();
    for_each_run(line, length, [&](const Indices& run, Size offset) {
      run.read(0, length, slots);
      window_.offer(length, [=, breadth = breadth_, step = lanes_.step[of::source]](Size lane) {
        return Entry{slots[lane] * breadth + lane, offset + lane * step};
      });
    });
    window_.close();
  }

  const LineStack& stack_;
  Axis lanes_;
  Size breadth_;
  LineStack flat_;
  Window window_;
  Scratch<char> buffer_;
  Scratch<Size> slots_;
};

}  // namespace

bool try_strips(LineStack& stack) {
  int axis = lane_axis(stack);
  if (axis < 0) return false;
  Axes strips = stack.lines;
  Axis lanes = strips.take(axis);
  int threads = threads_for(stack.lines.count() * (stack.entries * (stack.itemsize + index_bytes) +
                                                   stack.slots * stack.itemsize));

  Size lane_bytes =
      stack.slots *
      (stack.counted ? stack.itemsize + stack.arithmetic.size + counting_bytes : stack.itemsize);
  Size share =
      ceil_div(ceil_div(lanes.size, ceil_div(threads, strips.count())), lane_group) * lane_group;
  Size breadth = std::max(settings.cache / lane_bytes / lane_group * lane_group,
                          least_strip_bytes / stack.itemsize);
  breadth = std::min({breadth, share, lanes.size, most_lanes});
  bool affordable = stack.slots <= most_slots_per_entry * stack.entries + spare_slots &&
                    breadth * lane_bytes <= settings.shared_cache / 2;
  if (!stack.streamable && !affordable) return false;
  bool large = is_far(lanes.size * lane_bytes) && stack.entries >= short_line;
  bool pack = !stack.streamable || (affordable && large);
  if (!pack) breadth = std::min({share, lanes.size, most_lanes});
  note(Event::strips);
  note(Event::visit, stack.lines.count() * stack.entries);
  PerThread<Strips> workers(threads, stack, lanes, breadth, pack);
  if (!pack) stack.start_in_place();
  if (stack.first.start) touch_pages(stack.reduction.target);

  strips.insert(0, stretches_of(lanes, breadth));
  parallel_ranges(strips.count(), threads, [&](Size begin, Size end) {
    Strips& worker = workers.local();
    Cursor strip(strips, begin);
    for (Size s = begin; s < end; ++s, strip.next()) {
      Offsets offset = strip.offset;
      Size first_lane = std::exchange(offset.back(), 0);  // line() would take it for a column
      Size length = std::min(breadth, lanes.size - first_lane);
      Line line = stack.line(offset);
      pack ? worker.reduce_packed(line, length) : worker.reduce_in_place(line, length);
    }
  });
  return true;
}

}  // namespace stridewise
