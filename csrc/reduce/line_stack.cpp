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
  row = lines.take(axis >= 0 && is_better_apart(*this, lines[axis]) ? -1 : axis);
  span = row.step[of::weight] == 0 ? 0 : 1;
  Size longest = std::max<Size>(1, settings.cache / least_rows_per_cache / arithmetic.size);
  if (int a = heads_axis(lines, row); a >= 0 && lines[a].size * row.size <= longest) {
    Axis heads = lines.take(a);
    span = row.size;
    row.size *= heads.size;
    row.step[of::weight] = heads.step[of::weight];
  }
  widest = std::min(row.size, longest);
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
  direct = lies_packed(of::target);
  counted = !direct || counts_matter();
  packed = lies_packed(of::source) && (!r.weight || (arithmetic.scales && span != 1));
  Size source_rows = r.take ? first.take.limit : entries;
  far_source = !lines.empty() || is_far(source_rows * row_bytes());
  streamable = !counted && packed && unweighted_in_order();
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
