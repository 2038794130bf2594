// The kernels, as functions of NumPy arrays.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "compare.h"
#include "convert.h"
#include "copy.h"
#include "evaluate/evaluate.h"
#include "flatten.h"
#include "gather.h"
#include "index.h"
#include "last_entry.h"
#include "python/arrays.h"
#include "reduce/reduce.h"
#include "row_dot.h"
#include "softmax.h"
#include "statistics/statistics.h"
#include "tally.h"

using namespace nb::literals;

namespace stridewise {
namespace {

// An enum as plain numbers by name, which mean the same to every build of the module.
template <class Enum>
nb::dict codes(std::initializer_list<std::pair<const char*, Enum>> members) {
  nb::dict by_name;
  for (auto [name, member] : members) by_name[name] = int(member);
  return by_name;
}

}  // namespace

void define_kernels(nb::module_& m) {
  using Object = nb::handle;
  read_cache_sizes();
  m.attr("reducers") = codes<Reducer>({{"assign", Reducer::assign},
                                       {"sum", Reducer::sum},
                                       {"prod", Reducer::prod},
                                       {"mean", Reducer::mean},
                                       {"max", Reducer::max},
                                       {"min", Reducer::min}});
  m.attr("softmax_steps") = codes<SoftmaxStep>({{"subtract", SoftmaxStep::subtract},
                                                {"subtract_and_exp", SoftmaxStep::subtract_and_exp},
                                                {"divide", SoftmaxStep::divide}});

  m.def("copy", [](Object target, Object source) {
    Array to = array_of(target, writes), from = array_of(source);
    run(work(to), [&] { copy(to, from); });
  });
  m.def("convert", [](Object target, Object source) {
    Array to = array_of(target, writes), from = array_of(source);
    run(work(to), [&] { convert(to, from); });
  });
  m.def(
      "gather",
      [](Object out, Object input, int dim, Object index, Ignored ignored, Object fill) {
        require(!ignored || !fill.is_none(), "gather: an ignored value needs a fill");
        Array to = array_of(out, writes), from = array_of(input), by = array_of(index);
        Array otherwise = array_of(fill);
        run(work(to), [&] { gather(to, from, dim, by, ignored, otherwise); });
      },
      "out"_a, "input"_a, "dim"_a, "index"_a, nb::kw_only(), "ignored"_a = nb::none(),
      "fill"_a = nb::none());
  m.def(
      "reduce",
      [](Object target, int dim, Object index, Object source, int reducer, bool include_self,
         Object start, Object weight, Ignored ignored, Ignored ignored_take, Object take,
         Object offsets, Object order, Object sorted_take, Object arg, Object sorted_weight) {
        Reduction r;
        r.reducer = Reducer(reducer);
        r.dim = dim;
        r.include_self = include_self;
        r.ignored = ignored;
        r.ignored_take = ignored_take;
        describe(r.target, target, writes);
        describe(r.arg, arg, writes);
        describe(r.source, source);
        describe(r.index, index);
        describe(r.start, start);
        describe(r.weight, weight);
        describe(r.take, take);
        describe(r.offsets, offsets);
        describe(r.order, order);
        describe(r.sorted_take, sorted_take);
        describe(r.sorted_weight, sorted_weight);
        run(std::max({work(r.target), work(r.source), work(r.index)}), [&] { reduce(r); });
        return r.met_large_group.load();
      },
      "target"_a, "dim"_a, "index"_a, "source"_a, nb::kw_only(), "reducer"_a,
      "include_self"_a = true, "start"_a = nb::none(), "weight"_a = nb::none(),
      "ignored"_a = nb::none(), "ignored_take"_a = nb::none(), "take"_a = nb::none(),
      "offsets"_a = nb::none(), "order"_a = nb::none(), "sorted_take"_a = nb::none(),
      "arg"_a = nb::none(), "sorted_weight"_a = nb::none());
  m.attr("missing") =
      codes<Missing>({{"none", Missing::none}, {"nan", Missing::nan}, {"nat", Missing::nat}});
  m.attr("statistics") = codes<Statistic>({{"count", Statistic::count},
                                           {"sum", Statistic::sum},
                                           {"total", Statistic::total},
                                           {"prod", Statistic::prod},
                                           {"mean", Statistic::mean},
                                           {"max", Statistic::max},
                                           {"min", Statistic::min},
                                           {"var", Statistic::var},
                                           {"std", Statistic::std},
                                           {"centre", Statistic::centre},
                                           {"offset", Statistic::offset},
                                           {"logsumexp", Statistic::logsumexp},
                                           {"average", Statistic::average},
                                           {"any", Statistic::any},
                                           {"all", Statistic::all},
                                           {"first", Statistic::first},
                                           {"last", Statistic::last},
                                           {"arg_max", Statistic::arg_max},
                                           {"arg_min", Statistic::arg_min}});
  m.def(
      "summarise",
      [](nb::list outputs, int dim, Object index, Object source, Object like, Object take,
         Object weight, Object mask, Object start, Ignored ignored, Ignored ignored_take,
         int missing, double correction, Size most_serial, bool fills_with_zero,
         bool source_is_swapped) {
        auto call = std::make_unique<Statistics>();
        for (Object output : outputs) {
          call->outputs.push_back(
              {Statistic(nb::cast<int>(output[0])), array_of(output[1], writes)});
        }
        require(!call->outputs.empty(), "statistics: no outputs");
        call->dim = dim;
        call->dtype = array_of(like).dtype;
        call->ignored = ignored;
        call->ignored_take = ignored_take;
        call->missing = Missing(missing);
        call->correction = correction;
        call->most_serial = most_serial;
        call->fills_with_zero = fills_with_zero;
        call->source_is_swapped = source_is_swapped;
        describe(call->source, source);
        describe(call->index, index);
        describe(call->take, take);
        describe(call->weight, weight);
        describe(call->mask, mask);
        describe(call->start, start);
        run(std::max({work(call->outputs[0].array), work(call->source), work(call->index)}),
            [&] { summarise(*call); });
      },
      "outputs"_a, "dim"_a, "index"_a, "source"_a, nb::kw_only(), "like"_a, "take"_a = nb::none(),
      "weight"_a = nb::none(), "mask"_a = nb::none(), "start"_a = nb::none(),
      "ignored"_a = nb::none(), "ignored_take"_a = nb::none(), "missing"_a = 0,
      "correction"_a = 0.0, "most_serial"_a = 0, "fills_with_zero"_a = false,
      "source_is_swapped"_a = false);
  m.def(
      "check_index",
      [](Object index, Size limit, bool wraps, Ignored ignored) {
        Array values = array_of(index);
        run(work(values),
            [&] { (wraps ? check_wrapping_index : check_index)(values, limit, ignored); });
      },
      "index"_a, "limit"_a, nb::kw_only(), "wraps"_a = false, "ignored"_a = nb::none());
  m.def(
      "flatten_indices",
      [](Object out, nb::list indices, Object sizes, Object steps, Object ignored, Size first) {
        Array slots = array_of(out, writes);
        std::vector<IndexPart> parts;
        for (std::size_t k = 0; k < indices.size(); ++k) {
          parts.push_back({array_of(indices[k]), nb::cast<Size>(sizes[k]), nb::cast<Size>(steps[k]),
                           nb::cast<Ignored>(ignored[k])});
        }
        run(work(slots), [&] { flatten_indices(slots, parts, first); });
      },
      "out"_a, "indices"_a, nb::kw_only(), "sizes"_a, "steps"_a, "ignored"_a, "first"_a);
  m.def("same_index", [](Object copy, Object index) {
    Array kept = array_of(copy), given = array_of(index);
    bool same = false;
    run(work(given), [&] { same = same_index(kept, given); });
    return same;
  });
  m.def("same_bytes", [](Object left, Object right) {
    Array x = array_of(left), y = array_of(right);
    bool same = false;
    run(work(x), [&] { same = same_bytes(x, y); });
    return same;
  });
  m.def(
      "sort_index",
      [](Object index, Object offsets, Object order, Ignored ignored) {
        Array by = array_of(index), starts = array_of(offsets, writes),
              to = array_of(order, writes);
        run(std::max(work(by), work(starts)), [&] { sort_index(by, starts, to, ignored); });
      },
      "index"_a, "offsets"_a, "order"_a, nb::kw_only(), "ignored"_a = nb::none());
  m.def(
      "last_entry",
      [](Object out, Object index, int dim, Size slots, Ignored ignored) {
        Array to = array_of(out, writes), by = array_of(index);
        run(work(to), [&] { last_entry(to, by, dim, slots, ignored); });
      },
      "out"_a, "index"_a, "dim"_a, nb::kw_only(), "slots"_a, "ignored"_a = nb::none());
  m.def(
      "softmax_step",
      [](Object out, Object scores, Object table, Object index, int step, Ignored ignored) {
        Array to = array_of(out, writes), x = array_of(scores), y = array_of(table);
        Array by = array_of(index);
        run(work(to), [&] { softmax_step(to, x, y, by, ignored, SoftmaxStep(step)); });
      },
      "out"_a, "scores"_a, "table"_a, "index"_a, nb::kw_only(), "step"_a, "ignored"_a = nb::none());
  m.def(
      "row_dot",
      [](Object out, int dim, Object left, Object lefts, Object right, Object rights,
         Ignored left_ignored, Ignored right_ignored) {
        Array to = array_of(out, writes), x = array_of(left), y = array_of(right);
        Array xs = array_of(lefts), ys = array_of(rights);
        run(std::max(work(to), work(x)),
            [&] { row_dot(to, dim, x, xs, y, ys, left_ignored, right_ignored); });
      },
      "out"_a, "dim"_a, "left"_a, "lefts"_a, "right"_a, "rights"_a, nb::kw_only(),
      "left_ignored"_a = nb::none(), "right_ignored"_a = nb::none());

  nb::dict opcodes;
  for (const char* name : instruction_names()) opcodes[name] = opcodes.size();
  m.attr("opcodes") = opcodes;
  m.attr("sinks") = codes<Sink>(
      {{"write", Sink::write}, {"sum", Sink::sum}, {"max", Sink::max}, {"min", Sink::min}});
  m.def(
      "evaluate",
      [](Object target, nb::list instructions, nb::list inputs, Size rows, bool in_double, int sink,
         Object offsets) {
        Program program{in_double ? DType::float64 : DType::float32,
                        rows,
                        {},
                        {},
                        Sink(sink),
                        array_of(target, writes),
                        array_of(offsets)};
        for (Object each : instructions) {
          program.instructions.push_back(
              {nb::cast<int>(each[0]), nb::cast<Size>(each[1]), nb::cast<std::vector<int>>(each[2]),
               nb::cast<std::vector<Size>>(each[3]), nb::cast<double>(each[4])});
        }
        for (Object each : inputs) program.inputs.push_back({array_of(each[0]), array_of(each[1])});
        run(std::max(rows, work(program.target)), [&] { evaluate(program); });
      },
      "target"_a, "instructions"_a, "inputs"_a, nb::kw_only(), "rows"_a, "in_double"_a, "sink"_a,
      "offsets"_a = nb::none());

  m.attr("events") = codes<Event>({{"serial", Event::serial},
                                   {"runs", Event::runs},
                                   {"buckets", Event::buckets},
                                   {"sorted", Event::sorted},
                                   {"sort_first", Event::sort_first},
                                   {"strips", Event::strips},
                                   {"row_by_row", Event::row_by_row},
                                   {"segments", Event::segments},
                                   {"side_by_side", Event::side_by_side},
                                   {"fused_start", Event::fused_start},
                                   {"bucket_sort", Event::bucket_sort},
                                   {"uncached", Event::uncached},
                                   {"packed_rows", Event::packed_rows},
                                   {"channels", Event::channels},
                                   {"next_table", Event::next_table},
                                   {"carried", Event::carried},
                                   {"visit", Event::visit}});
  // Turns the tally on or off, and returns each event's count since the last call.
  m.def("swap_tally", [](bool on) {
    tally.on = on;
    nb::list counts;
    for (std::atomic<Size>& count : tally.counts) counts.append(count.exchange(0));
    return counts;
  });
  m.def("swap_sizes", [](Size grain, Size cache, Size shared_cache) {
    require(grain > 0 && cache >= 8 && shared_cache > 0, "sizes must be positive");
    return nb::make_tuple(settings.grain.exchange(grain), settings.cache.exchange(cache),
                          settings.shared_cache.exchange(shared_cache));
  });
}

}  // namespace stridewise
