#include "reduce/buckets.h"

#include "movers.h"
#include "tally.h"

namespace stridewise {
namespace {

// A chunk's entries, at about this many bytes each before and after the partition, fill the cache
// budget. It is larger if that would leave each bucket a run of fewer than this many entries, which
// costs more to find than to read.
constexpr Size partitioned_bytes = 32, shortest_mean_run = 16;

// An entry's place in its chunk and its slot in its bucket share this many bits.
constexpr int record_bits = 31;

// Threads share out whole buckets, so a table is cut into at least this many for each.
constexpr Size buckets_per_thread = 4;

// Sorting a bucket by slot keeps a row in registers for all of its entries. That pays for rows of a
// cache line or more, if slots have at least this many entries on average.
constexpr Size least_entries_per_slot_to_sort = 2;

// The hardware cannot foresee the jump to a later chunk's run, so the start of the run this many
// chunks ahead is prefetched, up to this many entries.
constexpr Size chunks_ahead = 2, most_entries_prefetched = 256;

// About this many of a large bucket's entries are looked at to decide where to cut it.
constexpr Size sample_size = 1024;

int bucket_bits(const LineStack& stack, int threads) {
  int bits = stack.window_bits;
  while (threads > 1 && bits > 0 && (stack.slots >> bits) < buckets_per_thread * threads) --bits;
  return bits;
}

// The bytes of each entry's `take`, or else of its row, if everything an entry needs can be
// carried.
Size carried_row_width(const LineStack& stack) {
  const Reduction& r = stack.reduction;
  if (r.arg || stack.span != 0) return 0;
  if (r.take) return r.take.itemsize;
  return stack.row.size == 1 && stack.along[of::source] != 0 ? stack.itemsize : 0;
}

}  // namespace

Buckets::Buckets(const LineStack& stack, int threads)
    : stack_(stack),
      bits_(bucket_bits(stack, threads)),
      count_(((stack.slots - 1) >> bits_) + 1),
      chunk_(std::min(std::max(settings.cache / partitioned_bytes, shortest_mean_run * count_),
                      Size(1) << (record_bits - bits_))),
      chunks_(ceil_div(stack.entries, chunk_)),
      row_width_(carried_row_width(stack)),
      weight_width_(row_width_ != 0 && stack.along[of::weight] != 0 ? stack.itemsize : 0),
      sorts_(stack.row_bytes() >= cache_line && !stack.reduction.arg &&
             stack.entries >= least_entries_per_slot_to_sort * stack.slots),
      starts_(chunks_ * (count_ + 1)),
      records_(stack.entries),
      rows_(stack.entries * row_width_),
      weights_(stack.entries * weight_width_),
      places_(threads, count_ + 1),
      sorters_(sorts_ ? threads : 0, Size(1) << bits_,
               std::min(stack.entries, chunk_ + chunk_ / 2)) {}

Line Buckets::partition(const Line& line, int threads) {
  Line partitioned = line;
  parallel_each(chunks_, threads, [&](Size chunk) { partition_chunk(line, chunk); });
  if (row_width_) {
    (line.take.data ? partitioned.take.data : partitioned.source) = rows_.data();
    (line.take.data ? partitioned.take.step : partitioned.source_step) = row_width_;
  }
  if (weight_width_) {
    partitioned.weight = weights_.data();
    partitioned.weight_step = weight_width_;
  }
  return partitioned;
}

void Buckets::partition_chunk(const Line& line, Size chunk) {
  const Size first = chunk * chunk_, length = std::min(chunk_, stack_.entries - first);
  // Ignored entries go to a bucket after the last, which nothing reads.
  const EntrySlots indices = stack_.entry_slots(line, first_slot(count_));
  const int bits = bits_;
  const Size mask = first_slot(1) - 1;
  std::uint32_t *starts = &starts_[chunk * (count_ + 1)], *next = places_.local().data();
  std::uint32_t* records = records_.data() + first;

  std::fill_n(starts, count_ + 1, 0);
  for_each_block(indices, first, first + length, [=](Size entry, const Size* slots, Size count) {
    // The second pass writes to these at too many places at once for the hardware to follow.
    prefetch_bytes(records_.data(), entry * sizeof *records, count * sizeof *records);
    prefetch_bytes(rows_.data(), entry * row_width_, count * row_width_);
    prefetch_bytes(weights_.data(), entry * weight_width_, count * weight_width_);
#pragma GCC unroll 4
    for (Size k = 0; k < count; ++k) ++starts[slots[k] >> bits];
  });
  sum_before(starts, count_ + 1);
  std::copy_n(starts, count_ + 1, next);

  // Calls put(place, k, slot in its bucket) for the chunk's kth entry.
  auto place_entries = [&](auto put) {
    for_each_block(indices, first, first + length, [=](Size entry, const Size* slots, Size count) {
      for (Size k = 0; k < count; ++k) {
        Size slot = slots[k], place = next[slot >> bits]++;
        if (place >= length) throw_bad_index();
        put(place, entry - first + k, std::uint32_t(slot & mask));
      }
    });
  };
  if (row_width_ == 0) {
    place_entries([=](Size place, Size k, std::uint32_t slot) {
      records[place] = std::uint32_t(k << bits) | slot;
    });
  } else {
    const Size step = line.take.data ? line.take.step : line.source_step;
    const char* from = (line.take.data ? line.take.data : line.source) + first * step;
    char* rows = rows_.data() + first * row_width_;

    const Size weight_step = line.weight_step;
    const char* weight = line.weight + first * weight_step;
    char* weights = weights_.data() + first * weight_width_;
    with_word_mover(row_width_, [&](auto move_row) {
      with_word_mover(weight_width_, [&](auto move_weight) {
        place_entries([=](Size place, Size k, std::uint32_t slot) {
          records[place] = slot;

          move_row(rows + place * move_row.width, from + k * step);
          move_weight(weights + place * move_weight.width, weight + k * weight_step);
        });
      });
    });
  }
  // If the index changed between the two passes, some places were never filled.
  if (!std::equal(next, next + count_, starts + 1)) throw_bad_index();
}

// Calls body(length, entry_at) for each chunk's run of a bucket's entries, in order.
template <class Body>
void Buckets::for_each_run(Size bucket, Size first_chunk, Size end_chunk, Body body) const {
  for (Size chunk = first_chunk; chunk < end_chunk; ++chunk) {
    const std::uint32_t* start = &starts_[chunk * (count_ + 1) + bucket];
    const Size first = chunk * chunk_, place = first + start[0];
    const Size base = first_slot(bucket), mask = first_slot(1) - 1, length = start[1] - start[0];
    const std::uint32_t* run = records_.data() + place;
    if (chunk + chunks_ahead < chunks_) {
      const std::uint32_t* later = start + chunks_ahead * (count_ + 1);
      Size at = first + chunks_ahead * chunk_ + later[0];
      Size count = std::min<Size>(later[1] - later[0], most_entries_prefetched);
      prefetch_bytes(records_.data(), at * sizeof *run, count * sizeof *run);
      prefetch_bytes(rows_.data(), at * row_width_, count * row_width_);
      prefetch_bytes(weights_.data(), at * weight_width_, count * weight_width_);
    }
    if (row_width_) {
      body(length, [=](Size k) { return Entry{base + run[k], place + k}; });
    } else {
      body(length, [=, bits = bits_](Size k) {
        return Entry{base + (run[k] & mask), first + (run[k] >> bits)};
      });
    }
  }
}

Size Buckets::entries_in(Size bucket) const {
  Size total = 0;
  for (Size chunk = 0; chunk < chunks_; ++chunk) {
    const std::uint32_t* start = &starts_[chunk * (count_ + 1) + bucket];
    total += start[1] - start[0];
  }
  return total;
}

std::vector<Size> Buckets::sample_slots(Size bucket) const {
  std::vector<Size> sample;
  Size stride = entries_in(bucket) / sample_size + 1;
  for_each_run(bucket, 0, chunks_, [&](Size length, auto entry_at) {
    for (Size k = 0; k < length; k += stride) sample.push_back(entry_at(k).slot);
  });
  return sample;
}

// A counting sort by slot, of about half a chunk of entries at a time.
void Buckets::offer_sorted(Size bucket, Window& window) const {
  note(Event::bucket_sort);
  const Size base = first_slot(bucket), slots = first_slot(1);
  std::int32_t *offsets = sorters_.local().offsets.data(), *next = offsets + 1;
  Size* order = sorters_.local().order.data();
  for (Size first = 0, end = 0; first < chunks_; first = end) {
    std::fill_n(offsets, slots + 1, 0);
    Size held = 0;
    for (; end < chunks_ && held <= chunk_ / 2; ++end) {
      for_each_run(bucket, end, end + 1, [&](Size length, auto entry_at) {
        for (Size k = 0; k < length; ++k) ++next[entry_at(k).slot - base];
        held += length;
      });
    }
    sum_before(next, slots);
    for_each_run(bucket, first, end, [=](Size length, auto entry_at) {
      for (Size k = 0; k < length; ++k) {
        Entry entry = entry_at(k);
        order[next[entry.slot - base]++] = entry.number;
      }
    });
    window.offer_sorted({base,
                         held,
                         indices_at(offsets, held + 1),
                         indices_at(order, stack_.entries),
                         {},
                         nullptr});
  }
}

void Buckets::reduce(Size bucket, Size first, Size end, const Line& partitioned,
                     Window& window) const {
  if (tally.on) note(Event::visit, entries_in(bucket));
  if (sorts_) {
    window.open_sorted(partitioned, first, end);
    offer_sorted(bucket, window);
  } else if (stack_.streamable && row_width_ && first == first_slot(bucket) &&
             end == std::min(first_slot(bucket + 1), stack_.slots)) {
    note(Event::carried);
    window.open(partitioned, first, end);
    for_each_run(bucket, 0, chunks_, [&](Size length, auto entry_at) {
      if (length == 0) return;
      Size place = entry_at(0).number;
      auto slots = reinterpret_cast<const std::int32_t*>(records_.data() + place);
      window.offer_consecutive(indices_at(slots, end - first), place, length);
    });
  } else {
    window.open(partitioned, first, end);
    for_each_run(bucket, 0, chunks_, [&](Size length, auto at) { window.offer(length, at); });
  }
  window.close();
}

}  // namespace stridewise
