// The kernels that make groups from labels, and the statistics that depend on order.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "groups/by_group.h"
#include "groups/labels.h"
#include "python/arrays.h"

using namespace nb::literals;

namespace stridewise {
namespace {

// Reads the fields of `Grouped` in _backends/cpu/grouped.py.
std::unique_ptr<GroupedValues> grouped_values(nb::handle grouped) {
  auto from = std::make_unique<GroupedValues>();
  describe(from->values, grouped.attr("values"));
  describe(from->mask, grouped.attr("mask"));
  describe(from->offsets, grouped.attr("offsets"));
  describe(from->order, grouped.attr("order"));
  describe(from->index, grouped.attr("groups"));
  from->is_time = nb::cast<bool>(grouped.attr("is_time"));
  from->skipna = nb::cast<bool>(grouped.attr("skipna"));
  from->ignored = nb::cast<Ignored>(grouped.attr("ignored"));
  return from;
}

template <class Encode>
Size encoded(nb::handle codes, nb::handle examples, Encode encode) {
  Array to = array_of(codes, writes), entries = array_of(examples, writes);
  Size distinct = 0;
  run(work(to), [&] { distinct = encode(to, entries); });
  return distinct;
}

}  // namespace

void define_groups(nb::module_& m) {
  using Object = nb::handle;
  m.def(
      "encode_numbers",
      [](Object codes, Object examples, Object labels, std::optional<Size> missing) {
        Array from = array_of(labels);
        return encoded(codes, examples, [&](const Array& to, const Array& entries) {
          return encode_numbers(to, entries, from, missing);
        });
      },
      "codes"_a, "examples"_a, "labels"_a, nb::kw_only(), "missing"_a = nb::none());
  m.def("encode_strings", [](Object codes, Object examples, Object labels) {
    Array from = array_of(labels);
    const bool is_unicode = PyArray_TYPE(as_numpy(labels)) == NPY_UNICODE;
    return encoded(codes, examples, [&](const Array& to, const Array& entries) {
      return encode_strings(to, entries, from, is_unicode);
    });
  });
  m.def("encode_arrow", [](Object codes, Object examples, Object capsule) {
    void* stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
    if (!stream) throw nb::python_error();
    const ArrowStrings strings(*static_cast<ArrowStream*>(stream));
    return encoded(codes, examples, [&](const Array& to, const Array& entries) {
      return encode_arrow(to, entries, strings);
    });
  });
  m.def("find_bins", [](Object codes, Object values, Object edges) {
    Array to = array_of(codes, writes), from = array_of(values), by = array_of(edges);
    run(work(to), [&] { find_bins(to, from, by); });
  });
  m.def("combine_codes", [](Object cells, Object rows, Object columns, Size width) {
    Array to = array_of(cells, writes), x = array_of(rows), y = array_of(columns);
    run(work(to), [&] { combine_codes(to, x, y, width); });
  });

  m.def(
      "quantiles",
      [](Object out, Object grouped, std::vector<double> qs, Object counts, Object arg,
         Object shares) {
        auto from = grouped_values(grouped);
        Array to = array_of(out, writes), sizes = array_of(counts, writes);
        Array positions = array_of(arg, writes), weights = array_of(shares, writes);
        run(std::max(work(to), work(from->values)),
            [&] { quantiles(*from, qs, to, sizes, positions, weights); });
      },
      "out"_a, "grouped"_a, "qs"_a, nb::kw_only(), "counts"_a = nb::none(), "arg"_a = nb::none(),
      "shares"_a = nb::none());
  m.def("count_distinct", [](Object out, Object grouped) {
    auto from = grouped_values(grouped);
    Array to = array_of(out, writes);
    run(std::max(work(to), work(from->values)), [&] { count_distinct(*from, to); });
  });
  m.def(
      "top_entries",
      [](Object out, Object grouped, bool largest) {
        auto from = grouped_values(grouped);
        Array to = array_of(out, writes);
        run(std::max(work(to), work(from->values)), [&] { top_entries(*from, largest, to); });
      },
      "out"_a, "grouped"_a, nb::kw_only(), "largest"_a);
  m.def(
      "cumulative_sums",
      [](Object out, Object grouped, Object totals, Object fill) {
        auto from = grouped_values(grouped);
        Array to = array_of(out, writes), sums = array_of(totals, writes), by = array_of(fill);
        CumsumFindings found;
        run(work(to), [&] { found = cumulative_sums(*from, sums, by, to); });
        return nb::make_tuple(found.left_out, found.overflowed);
      },
      "out"_a, "grouped"_a, nb::kw_only(), "totals"_a, "fill"_a);
}

}  // namespace stridewise
