// Codes that follow from arithmetic: a value's bin, and the cell of a grid.
#include <cmath>

#include "groups/labels.h"
#include "index.h"
#include "pool.h"

namespace stridewise {
namespace {

constexpr Size block = 256;

// The last of `count` edges that is not above the value, found with no branch.
template <class Edge>
Code search(const Edge* edges, Size count, Edge value) {
  Size first = 0;
  for (; count > 1; count -= count / 2) first += (edges[first + count / 2] <= value) * (count / 2);
  return Code(first);
}

template <class Value, class Edge>
void find_bins_as(Code* codes, const Array& values, const Array& given) {
  const Size bins = given.shape[0] - 1, count = values.shape[0], step = values.strides[0];
  std::vector<Edge> packed(bins + 1);
  for (Size k = 0; k <= bins; ++k) packed[k] = load<Edge>(given.data + k * given.strides[0]);
  const Edge *edges = packed.data(), lowest = edges[0], highest = edges[bins];

  // If the bins are about equally wide, a multiplication nearly always finds the right one.
  const double scale = bins / (double(highest) - double(lowest));
  auto position = [=](Edge value) { return (double(value) - double(lowest)) * scale; };
  bool is_even = true;
  double reach = 0.5;  // no edge's position is this near to the middle of a bin
  for (Size k = 0; k <= bins; ++k) {
    is_even &= std::abs(position(edges[k]) - k) < 0.125;
    reach = std::min(reach, 0.5 - 1e-9 - std::abs(position(edges[k]) - k));
  }

  auto find_block = [=](const char* data, Size length, Code* __restrict found) {
    stop_if_interrupted();
    Edge own[block];
    if (step == size_of<Value>) {
      prefetch_bytes(data, stream_lead, length * size_of<Value>);
      for (Size k = 0; k < length; ++k) own[k] = load<Value>(data + k * size_of<Value>);
    } else {
      for (Size k = 0; k < length; ++k) own[k] = load<Value>(data + k * step);
    }
    auto is_inside = [=](Edge value) { return (lowest <= value) & (value <= highest); };
    if (!is_even) {
      for (Size k = 0; k < length; ++k)
        found[k] = is_inside(own[k]) ? search(edges, bins, own[k]) : -1;
      return;
    }
    // Positions are in the order of their values, so only one near an edge's can be in doubt.
    std::uint64_t in_doubt = 0;
    for (Size k = 0; k < length; ++k) {
      const double at = position(own[k]), guess = is_inside(own[k]) ? at : -1.5;
      found[k] = Code(guess);
      const double from_middle = std::abs(std::abs(guess - found[k]) - 0.5);
      in_doubt |= bit_cast<std::uint64_t>(reach - from_middle) >> 63;
    }
    for (Size k = 0; in_doubt && k < length; ++k) {
      if (found[k] < 0) continue;
      if (found[k] == bins || own[k] < edges[found[k]] || own[k] >= edges[found[k] + 1])
        found[k] = search(edges, bins, own[k]);
    }
  };
  parallel_ranges(count, threads_for(count * 16), [&](Size begin, Size end) {
    for (Size first = begin; first < end; first += block)
      find_block(values.data + first * step, std::min(block, end - first), codes + first);
  });
}

}  // namespace

void find_bins(const Array& codes, const Array& values, const Array& edges) {
  require(values.ndim == 1 && edges.ndim == 1 && 2 <= edges.shape[0] && edges.shape[0] <= INT32_MAX,
          "find_bins: mismatch");
  Code* to = codes_in(codes, values.shape[0]);
  if (values.dtype == DType::float32 && edges.dtype == DType::float64)
    return find_bins_as<float, double>(to, values, edges);
  require(values.dtype == edges.dtype, "find_bins: dtypes differ");
  if (edges.dtype == DType::float64) return find_bins_as<double, double>(to, values, edges);
  if (edges.dtype == DType::int64) return find_bins_as<Size, Size>(to, values, edges);
  require(edges.dtype == DType::uint64, "find_bins: this dtype is not read");
  find_bins_as<std::uint64_t, std::uint64_t>(to, values, edges);
}

void combine_codes(const Array& cells, const Array& rows, const Array& columns, Size width) {
  const Size count = cells.size();
  require(cells.is_contiguous(), "combine_codes: need packed cells");
  const Code *row = codes_in(rows, count), *column = codes_in(columns, count);
  with_index_type(cells.dtype, [&](auto type) {
    using Cell = std::make_unsigned_t<decltype(type)>;
    parallel_ranges(count, threads_for(count * 12), [=, to = cells.data](Size begin, Size end) {
      stop_if_interrupted();
      for (Size e = begin; e < end; ++e) {
        const Cell cell = Cell(row[e]) * Cell(width) + Cell(column[e]);
        store(to + e * size_of<Cell>, (row[e] | column[e]) < 0 ? ~Cell(0) : cell);
      }
    });
  });
}

}  // namespace stridewise
