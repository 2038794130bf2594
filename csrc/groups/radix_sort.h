// A radix sort that starts from the most significant bits in which the items differ.
//
// An `Order` sees an item as a run of 64-bit digits. It has digit(item, place), digit_count(item)
// and less(a, b).
#pragma once

#include <algorithm>

#include "groups/sort_keys.h"
#include "index.h"
#include "pool.h"

namespace stridewise {

// `spare` is as long as `items`. The digits before `place` are the same in all of them.
template <class Item, class Order>
void radix_sort(Item* items, Item* spare, Size count, const Order& order, int threads,
                Size place = 0, int level = 0) {
  constexpr int most_bits = 10, most_levels = 16;  // which bounds the stack that this takes
  constexpr Size few = 16;
  // Another thread may change a string meanwhile, which could send std::sort outside the items.
  auto less = [&](const Item& a, const Item& b) { return order.less(a, b); };
  auto by_comparing = [&] {
    if (std::is_sorted(items, items + count, less)) return;
    std::make_heap(items, items + count, less);
    std::sort_heap(items, items + count, less);
  };
  if (count <= few) {
    for (Size k = 1; k < count; ++k) {
      const Item item = items[k];
      Size at = k;
      for (; at > 0 && less(item, items[at - 1]); --at) items[at] = items[at - 1];
      items[at] = item;
    }
    return;
  }
  if (level == most_levels) return by_comparing();
  stop_if_interrupted();

  SortKey low, high;
  for (;; ++place) {
    Size digits = 0;
    low = missing_key, high = 0;
    for (Size k = 0; k < count; ++k) {
      const SortKey digit = order.digit(items[k], place);
      low = std::min(low, digit), high = std::max(high, digit);
      digits = std::max(digits, order.digit_count(items[k]));
    }
    if (low != high) break;
    if (place + 1 >= digits) return by_comparing();  // strings may still differ in length
  }

  const int bits = std::min(most_bits, bits_for(count) - 1);
  const int shift = std::max(0, 64 - __builtin_clzll(high - low) - bits);
  const Size buckets = Size((high - low) >> shift) + 1;
  // For the same reason, no position is taken on trust.
  auto bucket_of = [&](const Item& item) {
    return std::min<SortKey>((order.digit(item, place) - low) >> shift, buckets - 1);
  };
  std::int32_t ends[1 << most_bits];
  std::fill_n(ends, buckets, 0);
  for (Size k = 0; k < count; ++k) ++ends[bucket_of(items[k])];
  sum_before(ends, buckets);
  std::copy_n(items, count, spare);
  for (Size k = 0; k < count; ++k) {
    std::int32_t& next = ends[bucket_of(spare[k])];
    if (next < count) items[next++] = spare[k];
  }
  auto sort_bucket = [&](Size bucket) {
    const Size first = bucket ? ends[bucket - 1] : 0, length = ends[bucket] - first;
    if (length > 1) radix_sort(items + first, spare + first, length, order, 1, place, level + 1);
  };
  if (threads > 1) return parallel_each(buckets, threads, sort_bucket);
  for (Size bucket = 0; bucket < buckets; ++bucket) sort_bucket(bucket);
}

}  // namespace stridewise
