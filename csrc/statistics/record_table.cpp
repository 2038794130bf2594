#include "statistics/record_table.h"

#include <numeric>
#include <tuple>

#include "interrupt.h"
#include "reduce/rows.h"
#include "settings.h"

namespace stridewise {
namespace {

// The outputs are written for so many bytes of records at a time, which then stay in cache.
constexpr Size closing_bytes = 32 << 10;

const char* bytes_at(const Size* numbers) { return reinterpret_cast<const char*>(numbers); }

bool any_ignored(const Size* values, Size count) {
  Size bits = 0;
  for (Size k = 0; k < count; ++k) bits |= values[k];
  return bits < 0;
}

template <class T>
inline bool is_missing(T x) {
  if constexpr (is_complex<T>) {
    return is_missing(x.real) || is_missing(x.imag);
  } else if constexpr (std::is_integral_v<T>) {
    return x == T(std::numeric_limits<std::int64_t>::min());  // NaT
  } else {
    return x != x;
  }
}

}  // namespace

RecordTable::RecordTable(const LinePlan& plan, Size most_slots)
    : plan_(plan), space_((most_slots + spares) * plan.slot_bytes()) {
  const Statistics& call = plan.call;
  auto prepare = [&](std::optional<Reader>& reader, const Array& array, DType to, int operand) {
    bool swapped = operand == step_of::source && call.source_is_swapped;
    if (array) reader.emplace(array.dtype, to, plan.row.step[operand], swapped);
  };
  if (plan.format.reads(Input::terms) || plan.format.reads(Input::wrapped_terms) ||
      plan.diverts_terms()) {
    prepare(terms_, call.source, call.dtype, step_of::source);
    prepare(weights_, call.weight, call.dtype, step_of::weight);
  }
  if (plan.format.reads(Input::wide_terms)) {
    prepare(wide_terms_, call.source, wide_dtype(call.dtype), step_of::source);
    prepare(wide_weights_, call.weight, wide_dtype(call.dtype), step_of::weight);
  }
  prepare(mask_, call.mask, DType::uint64, step_of::mask);
  prepare(start_, call.start, call.dtype, step_of::start);
}

void RecordTable::open(const Offsets& line, Size width, Size first_slot, Size end_slot) {
  line_ = line;
  width_ = width;
  first_slot_ = first_slot;
  size_ = end_slot - first_slot;
  record_count_ = size_ * plan_.records_a_slot(width);
  table_ = plan_.records(space_.data(), width);
  plan_.format.begin(table_, record_count_ + spares);
  if (start_) enter_start();
}

void RecordTable::enter_start() {
  const Size step = plan_.along.step[step_of::start], most = most_terms / width_;
  const char* start = plan_.call.start.data + line_[step_of::start] + first_slot_ * step;
  for (Size first = 0; first < size_; first += most) {
    Size count = std::min(most, size_ - first);
    const char* inputs[input_count]{};
    inputs[int(Input::terms)] =
        start_->read({start + first * step, step, consecutive.data(), count, 0, width_});
    Arrivals arrivals{bytes_at(consecutive.data()), count, consecutive.data(), 0, count};
    plan_.format.update(table_.from(first), arrivals, inputs);
  }
}

// Lists in ours_ and entries_ the entries whose slots are in this table, and returns their number.
Size RecordTable::keep_ours(Size count) {
  const Size first_slot = first_slot_, size = size_;
  Size kept = 0;
  if (plan_.call.take) {
    for (Size k = 0; k < count; ++k) slots_[k] |= taken_[k] >> 63;
  }
#pragma GCC unroll 8
  for (Size k = 0; k < count; ++k) {
    Size slot = slots_[k] - first_slot;
    ours_[kept] = slot;
    entries_[kept] = k;
    kept += std::uint64_t(slot) < std::uint64_t(size);
  }
  if (plan_.call.take) {
    for (Size k = 0; k < kept; ++k) taken_[k] = taken_[entries_[k]];
  }
  return kept;
}

void RecordTable::enter(Size first, Size end) {
  const Statistics& call = plan_.call;
  const Offsets& step = plan_.along.step;
  const Indices index{call.index.data + line_[step_of::index], step[step_of::index],
                      call.index.dtype, plan_.slots, call.ignored};
  Indices take{};
  if (call.take) take = indices_of(call.take, call.source.shape[call.dim]);
  const bool may_sift = size_ < plan_.slots || call.ignored || (call.take && call.ignored_take);
  // The loops can check a plain index as they go, which spares a pass that only waits for memory.
  const bool as_it_lies = !may_sift && !plan_.has_missing() && index.dtype == DType::int64 &&
                          index.step == size_of<Size>;
  const bool far = is_far(record_count_ * table_.step);
  const Size most_rows = most_terms / width_;

  for (; first < end; first += batch) {
    stop_if_interrupted();
    Size count = std::min(batch, end - first);
    if (!as_it_lies) index.read(first, count, slots_);
    if (call.take) take.ignoring(call.ignored_take).read(first, count, taken_);
    const bool sifts = may_sift && (size_ < plan_.slots || any_ignored(slots_, count) ||
                                    (call.take && any_ignored(taken_, count)));
    if (sifts) count = keep_ours(count);
    const Size* entries = sifts ? entries_ : consecutive.data();
    const char* slots =
        as_it_lies ? index.data + first * index.step : bytes_at(sifts ? ours_ : slots_);

    auto rows_of = [&](const Array& array, int operand, bool taken) {
      Size offset = line_[operand] + (taken ? 0 : first * step[operand]);
      const char* data = array ? array.data + offset : nullptr;
      return Rows{data, step[operand], taken ? taken_ : entries, count, count, width_};
    };
    Rows source = rows_of(call.source, step_of::source, bool(call.take));
    Rows mask = rows_of(call.mask, step_of::mask, bool(call.take));
    Rows weights = rows_of(call.weight, step_of::weight, false);
    for (Size done = 0; done < count; done += most_rows) {
      Size length = std::min(most_rows, count - done);
      Arrivals arrivals{slots + done * size_of<Size>, size_, entries + done, first, length};
      if (far) arrivals.foreseen = (as_it_lies ? end - first : count) - done;
      apply(source.part(done, length), weights.part(done, length), mask.part(done, length),
            arrivals);
    }
  }
}

void RecordTable::apply(const Rows& source, const Rows& weights, const Rows& mask,
                        Arrivals arrivals) {
  const char* inputs[input_count]{};
  auto read = [&](std::optional<Reader>& terms, std::optional<Reader>& factors) {
    const char* scales = factors ? factors->read(weights) : nullptr;
    return std::pair(scales ? terms->read_times(source, scales) : terms->read(source), scales);
  };
  if (terms_) inputs[int(Input::terms)] = read(terms_, weights_).first;
  if (plan_.format.reads(Input::wrapped_terms)) {
    inputs[int(Input::wrapped_terms)] =
        terms_->wrapped(inputs[int(Input::terms)], source.count * width_);
  }
  if (wide_terms_) {
    std::tie(inputs[int(Input::wide_terms)], inputs[int(Input::wide_weights)]) =
        read(wide_terms_, wide_weights_);
  }
  if (plan_.has_missing()) divert_missing(inputs[int(Input::terms)], mask, arrivals);
  plan_.format.update(table_, arrivals, inputs);
}

// Makes each element an arrival of its own, and sends the missing ones among them to the spares.
void RecordTable::divert_missing(const char* terms, const Rows& mask, Arrivals& arrivals) {
  const Size* records = reinterpret_cast<const Size*>(arrivals.records);  // our own, and checked
  if (const Size width = width_; width > 1) {
    for (Size k = 0; k < arrivals.count; ++k) {
      std::iota(cells_ + k * width, cells_ + (k + 1) * width, records[k] * width);
      std::fill_n(cell_entries_ + k * width, width, arrivals.entries[k]);
    }
    records = cells_;
    arrivals.entries = cell_entries_;
    arrivals.count *= width;
  }
  arrivals.records = bytes_at(cells_);
  arrivals.limit = record_count_ + spares;
  if (arrivals.foreseen) arrivals.foreseen = arrivals.count;
  auto divert = [&](auto is_missing_at) {
    const Size *from = std::exchange(records, cells_), count = arrivals.count;
    const Size spare = record_count_;
    STRIDEWISE_INDEPENDENT
    for (Size k = 0; k < count; ++k) {
      Size record = from[k];
      cells_[k] = is_missing_at(k) ? spare + (k & (spares - 1)) : record;
    }
  };
  if (mask_) {
    divert([flags = mask_->read(mask)](Size k) { return load_lane<Size>(flags, k) != 0; });
  }
  if (!plan_.diverts_terms()) return;
  with_term_type(plan_.call.dtype, [&](auto zero) {
    divert([=](Size k) { return is_missing(load_lane<decltype(zero)>(terms, k)); });
  });
}

void RecordTable::merge(const RecordTable& later, Size first, Size end) {
  const Size each = plan_.records_a_slot(width_);
  plan_.format.merge(table_.from(first * each), later.table_.from(first * each),
                     (end - first) * each);
}

void RecordTable::close(Size first, Size end) const {
  const Size slot_step = plan_.along.step[step_of::output], each = plan_.records_a_slot(width_);
  const Size most = ceil_div(closing_bytes, each * table_.step);
  for (; first < end; first += most) {
    Patch patch{line_[step_of::output] + (first_slot_ + first) * slot_step, slot_step,
                plan_.row.step[step_of::output], std::min(most, end - first), width_};
    plan_.format.finish(table_.from(first * each), patch);
  }
}

}  // namespace stridewise
