// Quantiles, and the number of distinct values.
#include <cmath>

#include "groups/members.h"
#include "interrupt.h"

namespace stridewise {
namespace {

// For more quantiles than this, one sort is faster than a selection for each.
constexpr Size most_selections = 12;

// NumPy's formula, but an infinity that has no weight, or lies on both sides, makes no NaN.
double interpolate(double low, double high, double share) {
  if (share == 0 || low == high) return low;
  const double gap = high - low;
  if (!std::isfinite(gap)) return low * (1 - share) + high * share;
  return share < 0.5 ? low + gap * share : high - gap * (1 - share);
}

// Rounds down, and is exact for a median however far apart the times are.
SortKey interpolate_times(SortKey low, SortKey high, double share) {
  const SortKey gap = high - low;
  return low + (share == 0.5 ? gap / 2 : std::min(gap, SortKey(double(gap) * share)));
}

// Which of the keys a stable sort would put at this rank, given the key that it puts there.
Size place_of(const SortKey* keys, Size count, SortKey key, Size rank) {
  for (Size k = 0; k < count; ++k) rank -= keys[k] < key;
  Size place = 0;
  while ((rank -= keys[place] == key) >= 0) ++place;
  return place;
}

Size table_size(const GroupedValues& from) {
  from.check();
  return from.values.shape[0] * (from.offsets.size() - 1) * from.values.shape[2];
}

Size cell_of(const Members& members, Size groups, Size inner) {
  return (members.outer * groups + members.group) * inner + members.column;
}

}  // namespace

void quantiles(const GroupedValues& from, const std::vector<double>& qs, const Array& out,
               const Array& counts, const Array& arg, const Array& shares) {
  const Size cells = table_size(from), size = cells * qs.size(), groups = from.offsets.size() - 1;
  const Size entries = from.values.shape[1], inner = from.values.shape[2];
  const bool is_single = !from.is_time && out.dtype == DType::float32;
  const DType floats = is_single ? DType::float32 : DType::float64;
  char* results = packed_result<char>(out, from.is_time ? DType::int64 : floats, size);
  char* weights = packed_result<char>(shares, floats, 2 * size);
  Size* count_of = packed_result<Size>(counts, DType::int64, cells);
  Size* positions = packed_result<Size>(arg, DType::int64, 2 * size);
  require(results && !positions == !weights, "quantiles: a result is missing");
  for (double q : qs) require(0 <= q && q <= 1, "quantiles: q is out of range");
  const KeyFormat format = from.format();
  auto put = [=](char* to, Size at, double value) {
    is_single ? store(to + at * size_of<float>, float(value)) : store(to + at * 8, value);
  };

  for_each_group(from, positions != nullptr, [&](const Members& members) {
    const Size count = members.count, cell = cell_of(members, groups, inner);
    if (count_of) count_of[cell] = count;
    SortKey* keys = members.keys;
    if (positions) keys = std::copy_n(keys, count, members.spare) - count;
    const bool sorts = Size(qs.size()) > most_selections;
    if (sorts) std::sort(keys, keys + count);
    const bool is_nan =
        format.has_missing && !from.skipna && std::count(keys, keys + count, missing_key) > 0;

    Size at = cell;
    for (double q : qs) {
      const double exact = double(count - 1) * (is_nan ? 1 : q);  // a NaN sorts last
      const Size rank = std::min(Size(exact), count - 1);
      const double share = count ? exact - double(rank) : 0;
      SortKey low = missing_key, high = missing_key;
      if (count) {
        if (!sorts) select_rank(keys, count, rank);
        low = keys[rank];
        const Size end = sorts ? rank + 2 : count;
        for (Size k = rank + 1; share > 0 && k < end; ++k) high = std::min(high, keys[k]);
        if (share <= 0) high = low;
      }
      if (from.is_time) {
        store(results + at * 8, interpolate_times(low, high, share) + format.bias);
      } else {
        put(results, at,
            count ? interpolate(format.number_of(low), format.number_of(high), share) : NAN);
      }
      for (Size side = 0; positions && side < 2; ++side) {
        Size position = -1;
        if (count && (side == 0 || share > 0)) {
          const Size place = place_of(members.keys, count, side ? high : low, rank + side);
          position = (members.outer * entries + members.entries[place]) * inner + members.column;
        }
        positions[side * size + at] = position;
        put(weights, side * size + at, side ? share : 1 - share);
      }
      at += cells;
    }
  });
}

void count_distinct(const GroupedValues& from, const Array& out) {
  Size* results = packed_result<Size>(out, DType::int64, table_size(from));
  require(results, "count_distinct: the result is missing");
  const Size groups = from.offsets.size() - 1, inner = from.values.shape[2];
  // A hash set that is at most half full. Its empty cells hold the first key, which is counted
  // apart.
  for_each_group(from, 4, [&](const Members& members) {
    Size distinct = members.count > 0;
    if (members.count > 1) {
      const int bits = bits_for(2 * members.count);
      const Size last = (Size(1) << bits) - 1;
      const SortKey empty = members.keys[0];
      SortKey* set = members.spare;
      std::fill_n(set, last + 1, empty);
      for (Size k = 1; k < members.count; ++k) {
        if (k % 65536 == 0) stop_if_interrupted();
        const SortKey key = members.keys[k];
        Size at = hash_of(key) >> (64 - bits);
        // Whether a key is new cannot be predicted, so only a collision is branched on.
        while (std::min(set[at] ^ empty, set[at] ^ key)) at = (at + 1) & last;
        distinct += set[at] != key;
        set[at] = key;
      }
    }
    results[cell_of(members, groups, inner)] = distinct;
  });
}

}  // namespace stridewise
