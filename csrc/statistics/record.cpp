#include "statistics/record.h"

#include <utility>

namespace stridewise {
namespace {

// The first records are copied over the rest this many bytes at a time, so that they stay in cache.
constexpr Size pattern_bytes = 8 << 10;

}  // namespace

Size RecordFormat::place_of(Part part, Size bytes) {
  for (const Part& kept : parts_) {
    if (kept.kind == part.kind && kept.input == part.input) return kept.place;
  }
  mergeable_ &= part.merge != nullptr;
  reads_[int(part.input)] = true;
  // The first field does the counting, so one that needs the count must be it.
  auto at = part.needs_count ? parts_.begin() : parts_.end();
  bytes_ += bytes;
  return parts_.insert(at, std::move(part))->place;
}

void RecordFormat::begin(const Records& table, Size count) const {
  std::memset(table.data, 0, table.count_bytes);
  for (const Part& part : parts_) part.begin(table.field(part.place), table.lanes);
  Size pattern = table.step;
  for (Size done = pattern, bytes = count * table.step; done < bytes;) {
    std::memcpy(table.data + done, table.data, std::min(pattern, bytes - done));
    done += pattern;
    if (pattern < pattern_bytes) pattern = done;
  }
}

void RecordFormat::update(const Records& table, Arrivals arrivals,
                          const char* const* inputs) const {
  Size count_bytes = count_bytes_;
  for (const Part& part : parts_) {
    part.update(table, part.place, std::exchange(count_bytes, 0), arrivals,
                inputs[int(part.input)]);
    arrivals.foreseen = 0;  // all is in cache now
  }
}

void RecordFormat::merge(const Records& table, const Records& later, Size count) const {
  for (const Part& part : parts_) part.merge(table, later, part.place, count);
  auto add_counts = [=, to = table.data, from = later.data, step = table.step](auto zero) {
    using Count = decltype(zero);
    for (Size at = 0; at < count * step; at += step) {
      store<Count>(to + at, load<Count>(to + at) + load<Count>(from + at));
    }
  };
  if (count_bytes_ == 4) add_counts(std::uint32_t{});
  if (count_bytes_ == 8) add_counts(Size{});
}

void RecordFormat::finish(const Records& table, const Patch& patch) const {
  for (const Writer& writer : writers_) writer(table, patch);
}

}  // namespace stridewise
