#include "reduce/line_stack.h"

#include "copy.h"

namespace stridewise {
namespace {

// Longer rows are cut into several lines, so that a window always holds this many.
constexpr Size least_rows_per_cache = 16;

constexpr Size widest_word = 16;

// An element with no word of its size is assigned as a row of bytes.
Size unit_of(const Reduction& r) {
  Size size = r.target.itemsize;
  return size <= widest_word && (size & (size - 1)) == 0 ? size : 1;
}

Size broadcast_step(const Array& array, int d, Size size) {
  if (!array || array.ndim == 0 || array.shape[d] == 1) return 0;
  require(array.shape[d] == size, "reduce: an operand does not broadcast");
  return array.strides[d];
}

void check_operands(const Reduction& r) {
  int ndim = r.target.ndim;
  require(0 <= r.dim && r.dim < ndim && (r.index.ndim == 1 || r.index.ndim == ndim),
          "reduce: dims");
  for (const Array* array : {&r.source, &r.start, &r.weight}) {
    if (!*array || (array == &r.weight && array->ndim == 0)) continue;
    require(array->itemsize == r.target.itemsize && (array->ndim == ndim || array->ndim == 0),
            "reduce: an operand does not match the target");
  }
  require(!r.arg || r.arg.ndim == ndim, "reduce: arg");
}

// The axis to treat as a row, or -1: the index is constant along it, and in the target or the
// source its stride is no larger than dim's.
int row_axis(const Axes& axes, const Offsets& along) {
  for (int operand : {of::target, of::source}) {
    int a = fastest_axis(axes, operand);
    bool faster = a >= 0 && std::abs(axes[a].step[operand]) <= std::abs(along[operand]);
    if (faster && axes[a].step[of::index] == 0) return a;
  }
  return -1;
}

// Starting a line costs about as much as applying this many single elements.
constexpr Size elements_per_line_start = 24;

// Whether a row is better taken apart, so that many short lines of single elements run as strips.
bool is_better_apart(const LineStack& stack, const Axis& row) {
  const Reduction& r = stack.reduction;
  if (r.take || r.weight || r.arg || r.offsets || stack.entries >= short_line) return false;
  // Accumulators and means would have to copy every slot of a strip.
  bool packs = stack.arithmetic.widens || r.reducer == Reducer::mean;
  if (packs && stack.slots >= short_line) return false;
  // A row that is not packed in the target would be copied out and back for its few entries.
  bool spread_out = !packs && r.include_self && row.step[of::target] != stack.itemsize;
  auto many = [](const Axis& axis) { return axis.size >= many_lines; };
  return (spread_out || (row.size - 1) * stack.entries < elements_per_line_start) &&
         std::any_of(stack.lines.begin(), stack.lines.end(), many);
}

// Lines of single elements that share their index are taken this many bytes abreast, as one row, if
// each slot has several entries to repay moving its row out and back.
constexpr Size abreast_bytes = cache_line, least_abreast = 8, entries_per_abreast_slot = 4;

// That spares each line its own counting, and with few slots the wait of an entry for the last one
// in its slot. Otherwise, and for wider elements, the transposition costs more than it saves.
constexpr Size most_abreast_slots = 64, widest_abreast_element = 4;

// The axis of such lines, or -1.
int abreast_axis(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  const bool gains =
      stack.counts_matter() || (stack.slots <= most_abreast_slots && r.reducer != Reducer::assign);
  if (!gains || r.take || r.arg || stack.itemsize > widest_abreast_element ||
      stack.slots * abreast_bytes > settings.cache ||
      stack.entries < std::max(short_line, entries_per_abreast_slot * stack.slots)) {
    return -1;
  }
  for (int a = 0; a < stack.lines.size(); ++a) {
    if (stack.lines[a].step[of::index] == 0 && stack.lines[a].size >= least_abreast) return a;
  }
  return -1;
}

// A thread's share of a row is at least this long, for the hardware to prefetch it well.
constexpr Size least_shared_bytes = 1024;

// Into how many lines each row is cut. Threads can share a small table by its columns, which takes
// no sorting.
Size parts_of_row(const LineStack& stack, Size longest) {
  const Size fewest = ceil_div(stack.row.size, longest), lines = stack.lines.count();
  const Size row_bytes = stack.row.size * stack.arithmetic.size;
  const Size threads = ceil_div(threads_for(lines * stack.entries * row_bytes), lines);
  const Size even = std::min(ceil_div(fewest, threads) * threads, row_bytes / least_shared_bytes);
  const Reduction& r = stack.reduction;
  bool shares = even > fewest && stack.span <= 1 && !r.take && !r.offsets &&
                !is_far(stack.slots * row_bytes / even);
  return shares ? even : fewest;
}

// Whether threads would keep taking cache lines of the target from each other, since the rows of
// their lines lie side by side. Each then works on a copy of its own.
bool is_contended(const LineStack& stack) {
  auto adjoins = [&](const Axis& axis) {
    return axis.size > 1 && std::abs(axis.step[of::target]) < std::abs(stack.along[of::target]);
  };
  const Reduction& r = stack.reduction;
  return !r.take && !r.offsets && !is_far(stack.slots * stack.row_bytes()) &&
         stack.entries > most_entries_per_contended_slot * stack.slots &&
         std::any_of(stack.lines.begin(), stack.lines.end(), adjoins) &&
         threads_for(stack.lines.count() * stack.entries * (stack.row_bytes() + index_bytes)) > 1;
}

// Half precision is widened a whole window at a time, unless that converts more than this many
// elements needlessly for each entry.
constexpr Size most_spare_conversions = 32;

bool widens_whole_table(const LineStack& stack) {
  const Size width = stack.row.size;
  bool packed = (width == 1 || stack.row.step[of::target] == stack.itemsize) &&
                stack.along[of::target] == width * stack.itemsize && stack.widest == width;
  return stack.arithmetic.widens && packed && !stack.counts_matter() && width < cache_line &&
         (stack.slots - stack.entries) * width <= most_spare_conversions * stack.entries;
}

// An axis that goes on where the row ends in every operand but the weight: [E, H] on [N, H, D].
int heads_axis(const Axes& axes, const Axis& row) {
  for (int a = 0; a < axes.size() && row.size > 1 && row.step[of::weight] == 0; ++a) {
    bool continues = true;
    for (int o : {of::target, of::start, of::source, of::index, of::arg}) {
      continues &= axes[a].step[o] == row.step[o] * row.size;
    }
    if (continues) return a;
  }
  return -1;
}

}  // namespace

void EntrySlots::read(Size first, Size count, Size* slots) const {
  index.read(first, count, slots);
  if (!take.data) return;
  Size rows[index_block];
  take.read(first, count, rows);
  for (Size k = 0, replacement = index.replacement; k < count; ++k)
    slots[k] = rows[k] < 0 ? replacement : slots[k];
}

LineStack::LineStack(const Reduction& r)
    : reduction(r),
      arithmetic(arithmetic_for(r.target.dtype, unit_of(r), r.reducer)),
      itemsize(unit_of(r)) {
  check_operands(r);
  entries = r.index.shape[r.index.ndim == 1 ? 0 : r.dim];
  slots = r.target.shape[r.dim];
  require(!r.take || r.take.size() == entries, "reduce: take has the wrong length");
  require(!r.weight || r.weight.ndim > 0 || r.weight.itemsize == arithmetic.size, "reduce: alpha");
  require(!r.arg || arithmetic.compete, "reduce: only max and min have an arg");
  for (int d = 0; d < r.target.ndim; ++d) {
    Size size = r.target.shape[d], entry_size = d == r.dim ? entries : size;
    require(r.index.ndim == 1 || r.index.shape[d] == entry_size, "reduce: index shape");
    require(!r.arg || r.arg.shape[d] == size, "reduce: arg shape");
    Size source_size = d == r.dim && r.take ? r.source.shape[d] : entry_size;
    Offsets step{r.target.strides[d],
                 broadcast_step(r.start, d, size),
                 broadcast_step(r.source, d, source_size),
                 index_step(r.index, d, r.dim),
                 broadcast_step(r.weight, d, entry_size),
                 broadcast_step(r.arg, d, size)};
    if (d == r.dim) {
      along = step;
    } else {
      lines.push_back({size, step});
    }
  }
  if (itemsize != r.target.itemsize) lines.push_back({r.target.itemsize, {1, r.start ? 1 : 0, 1}});
  simplify(lines);

  int axis = row_axis(lines, along);
  Size longest = std::max<Size>(1, settings.cache / least_rows_per_cache / arithmetic.size);
  if (axis < 0 && (axis = abreast_axis(*this)) >= 0) {
    longest = abreast_bytes / arithmetic.size;
  } else if (axis >= 0 && is_better_apart(*this, lines[axis])) {
    axis = -1;
  }
  row = lines.take(axis);
  // A source whose columns lie together is transposed, which takes several entries at a time.
  if (along[of::source] == itemsize && std::abs(row.step[of::source]) > cache_line && !r.take &&
      entries >= short_line && row.size * itemsize > 4 * abreast_bytes) {
    longest = std::min(longest, 2 * abreast_bytes / arithmetic.size);
  }
  span = row.step[of::weight] == 0 ? 0 : 1;
  if (int a = heads_axis(lines, row); a >= 0 && lines[a].size * row.size <= longest) {
    Axis heads = lines.take(a);
    span = row.size;
    row.size *= heads.size;
    row.step[of::weight] = heads.step[of::weight];
  }
  const Size parts = parts_of_row(*this, longest), per_line = ceil_div(cache_line, arithmetic.size);
  widest = std::min({row.size, longest, ceil_div(ceil_div(row.size, parts), per_line) * per_line});
  if (widest < row.size) lines.insert(0, stretches_of(row, widest));

  first = {r.target.data,
           r.start.data,
           r.source.data,
           r.index.data,
           r.weight.data,
           r.arg.data,
           0,
           r.take ? indices_of(r.take, r.source.shape[r.dim]) : Indices{},
           along[of::source],
           along[of::weight]};
  auto lies_packed = [&](int operand) {
    return !arithmetic.widens && (row.size == 1 || row.step[operand] == itemsize);
  };
  direct = lies_packed(of::target) && !is_contended(*this);
  widens_table = widens_whole_table(*this);
  counted = (!direct && !widens_table) || counts_matter();
  packed = lies_packed(of::source) && (!r.weight || (arithmetic.scales && span != 1));
  Size source_rows = r.take ? first.take.limit : entries;
  far_source = !lines.empty() || is_far(source_rows * row_bytes());
  streamable = !counted && packed && unweighted_in_order();
  entries_between_checks = ceil_div(work_between_checks, row_bytes());
  while (window_bits < most_window_bits && slot_bytes() << (window_bits + 1) <= settings.cache)
    ++window_bits;
}

Line LineStack::line(const Offsets& offset) const {
  Line line = first;
  // An operand left out has steps of 0, and so stays null.
  line.target += offset[of::target];
  line.start += first.start ? offset[of::start] : 0;
  line.source += offset[of::source];
  line.index += offset[of::index];
  line.weight += offset[of::weight];
  line.arg += offset[of::arg];
  line.width = std::min(widest, row.size - offset.back());
  return line;
}

void LineStack::stream_whole(Table table, const Line& line) const {
  Stream part = stream(line);
  for (Size left = entries;; left -= part.count) {
    stop_if_interrupted();
    part.count = std::min(left, entries_between_checks);
    arithmetic.stream(table, part);
    if (part.count == left) return;
    part.index = part.index.advanced(part.count * part.index.step);
    part.source += part.count * part.source_step;
  }
}

void LineStack::start_in_place() {
  if (!first.start) return;
  const Array& target = reduction.target;
  Axes axes;
  for (int d = 0; d < target.ndim; ++d) {
    Size size = target.shape[d];
    axes.push_back({size, {target.strides[d], broadcast_step(reduction.start, d, size)}});
  }
  copy(target.data, first.start, axes, target.itemsize);
  first.start = nullptr;
}

}  // namespace stridewise
