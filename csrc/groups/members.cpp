#include "groups/members.h"

#include "pool.h"

namespace stridewise {
namespace {

// Neighbouring columns share cache lines, so this many are read together.
constexpr Size most_columns = 8;
constexpr Size rows_ahead = 32;

// keys[c * count + k] = the key of column c in row entries[k]. `later` holds the entries whose rows
// are needed next, of which there are `known`.
void gather_keys(const KeyFormat format, const char* data, Size row_step, Size column_step,
                 Size columns, const Size* entries, Size count, const char* later, Size known,
                 SortKey* __restrict keys) {
  with_real_type(format.dtype, [=](auto type) {
    for (Size k = 0; k < count; ++k) {
      if (k < known) prefetch(data, load<std::uint64_t>(later + k * size_of<Size>) * row_step);
      const char* row = data + entries[k] * row_step;
      if (columns == 1) {
        keys[k] = format.key_of(load<decltype(type)>(row));
        continue;
      }
      for (Size c = 0; c < columns; ++c)
        keys[c * count + k] = format.key_of(load<decltype(type)>(row + c * column_step));
    }
  });
}

// Moves the keys that pass a test to the front, with no branch. Returns how many there are.
template <class Test>
Size partition(SortKey* keys, Size count, Test passes) {
  Size passed = 0;
  for (Size k = 0; k < count; ++k) {
    const SortKey key = keys[k];
    keys[k] = keys[passed];
    keys[passed] = key;
    passed += passes(key);
  }
  return passed;
}

}  // namespace

void for_each_group(const GroupedValues& from, Size spare_per_key,
                    const std::function<void(const Members&)>& use) {
  from.check();
  const Array &values = from.values, &mask = from.mask;
  const Size outer = values.shape[0], entries = values.shape[1], inner = values.shape[2];
  const Size groups = from.offsets.size() - 1;
  const Size* offsets = packed_result<Size>(from.offsets, DType::int64, groups + 1);
  const Size* sorted = packed_result<Size>(from.order, DType::int64, entries);
  require(offsets && sorted && groups >= 0, "need a sort of the entries");
  const Indices order = indices_at(sorted, entries);
  Size largest = 1;
  for (Size g = 0; g < groups; ++g) {
    require(0 <= offsets[g] && offsets[g] <= offsets[g + 1] && offsets[g + 1] <= entries,
            "the offsets are not those of a sort");
    largest = std::max(largest, offsets[g + 1] - offsets[g]);
  }

  const KeyFormat format = from.format();
  const bool skips_missing = from.skipna && format.has_missing;
  const Size width = std::clamp<Size>(inner, 1, most_columns), blocks = ceil_div(inner, width);
  // No thread is given scratch space for a largest group that it could never get.
  const int threads = int(std::min<Size>(threads_for(values.size() * cache_line),
                                         outer * blocks * entries / largest + 1));
  PerThread<Scratch<SortKey>> spaces(threads, largest * (2 + width + spare_per_key));

  parallel_ranges(outer * groups * blocks, threads, [&](Size begin, Size end) {
    Size* rows = reinterpret_cast<Size*>(spaces.local().data());
    Size* kept = rows + largest;
    SortKey *keys = spaces.local().data() + 2 * largest, *spare = keys + width * largest;
    Size block = begin % blocks, group = begin / blocks % groups, line = begin / blocks / groups;
    for (Size piece = begin; piece < end; ++piece) {
      const Size first = offsets[group], count = offsets[group + 1] - first;
      const Size column = block * width, columns = std::min(width, inner - column);
      const Size ahead = std::min(first + rows_ahead, entries);
      order.read(first, count, rows);
      gather_keys(format, values.data + line * values.strides[0] + column * values.strides[2],
                  values.strides[1], values.strides[2], columns, rows, count,
                  reinterpret_cast<const char*>(sorted + ahead), entries - ahead, keys);
      for (Size c = 0; c < columns; ++c) {
        Members members{line, group, column + c, count, keys + c * count, rows, spare};
        if (skips_missing || mask) {
          const char* masks =
              mask ? mask.data + line * mask.strides[0] + members.column * mask.strides[2] : "";
          const Size step = mask ? mask.strides[1] : 0;
          Size used = 0;
          for (Size k = 0; k < count; ++k) {
            const SortKey key = members.keys[used] = members.keys[k];
            kept[used] = rows[k];
            used += !(skips_missing & (key == missing_key)) & !masks[rows[k] * step];
          }
          members.count = used, members.entries = kept;
        }
        use(members);
      }
      if (++block < blocks) continue;
      block = 0;
      if (++group == groups) group = 0, ++line;
    }
  });
}

// Quickselect. The standard library's mispredicts every other comparison, and so only takes over
// if the pivots keep being bad.
void select_rank(SortKey* keys, Size count, Size rank) {
  for (int tries = 2 * bits_for(count) + 4; count > 2; --tries) {
    if (tries == 0) return std::nth_element(keys, keys + rank, keys + count);
    stop_if_interrupted();
    const SortKey a = keys[count / 4], b = keys[count / 2], c = keys[count - 1 - count / 4];
    const SortKey pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    Size cut = partition(keys, count, [=](SortKey key) { return key < pivot; });
    if (cut == 0) {  // the pivot is the smallest, so its equals are in their places
      cut = partition(keys, count, [=](SortKey key) { return key == pivot; });
      if (rank < cut) return;
    }
    const Size dropped = either<Size>(rank < cut, 0, cut);
    count = either(rank < cut, cut, count - cut);
    keys += dropped, rank -= dropped;
  }
  if (count == 2) {
    const SortKey a = keys[0], b = keys[1];
    keys[0] = std::min(a, b), keys[1] = std::max(a, b);
  }
}

}  // namespace stridewise
