// Reduction into a table far larger than the cache. A stable partition deals the entries into
// buckets of neighbouring slots. Each bucket is then started, reduced and finished while in cache,
// so the table passes through memory once.
//
// The index is partitioned a chunk at a time, which needs no pass over the whole of it first, stays
// in cache, and lets an entry's place in its chunk and its slot in its bucket share 32 bits.
#include "reduce/strategies.h"

namespace stridewise {
namespace {

class Buckets {
 public:
  Buckets(const Layout& layout, const Line& line, int threads)
      : entries_(layout.entries),
        bits_(window_bits(layout)),
        count_(((layout.slots - 1) >> bits_) + 1),
        chunk_(std::min(std::max(settings.cache / 8, 16 * count_), Size(1) << (31 - bits_))),
        chunks_(ceil_div(entries_, chunk_)),
        starts_(chunks_ * (count_ + 1)),
        records_(record_space_.reserve(entries_)) {
    parallel_each(chunks_, threads, [&](Size chunk) { deal(layout.indices(line), chunk); });
  }

  Size count() const { return count_; }
  Size first_slot(Size bucket) const { return bucket << bits_; }

  Size entries_in(Size bucket) const {
    Size total = 0;
    for_each_run(bucket, [&](Size length, auto) { total += length; });
    return total;
  }

  // Calls body(length, entry_at) for each chunk's run of a bucket's entries, in order.
  template <class Body>
  void for_each_run(Size bucket, Body body) const {
    for (Size chunk = 0; chunk < chunks_; ++chunk) {
      const std::uint32_t* start = &starts_[chunk * (count_ + 1) + bucket];
      const std::uint32_t* run = records_ + chunk * chunk_ + start[0];
      // The bounds matter only if the index changed between the two passes of deal().
      body(Size(start[1]) - start[0], [run, bits = bits_, slot = first_slot(bucket),
                                       number = chunk * chunk_, last = entries_ - 1](Size k) {
        return Entry{slot + (run[k] & ((1u << bits) - 1)),
                     std::min(number + (run[k] >> bits), last)};
      });
    }
  }

 private:
  void deal(const Indices& indices, Size chunk) {
    const Size first = chunk * chunk_, length = std::min(chunk_, entries_ - first);
    const int bits = bits_;
    auto for_each_slot = [&](auto body) {
      with_index_type(indices.dtype, [&](auto type) {
        const Indices from = indices.advanced(first * indices.step);
#pragma GCC unroll 4
        for (Size k = 0; k < length; ++k) {
          body(k, checked<decltype(type)>(from.data + k * from.step, from.limit));
        }
      });
    };
    // next[b] goes from bucket b's count to its start to its end, which is the start of b + 1.
    std::uint32_t* next = &starts_[chunk * (count_ + 1) + 1];
    std::uint32_t* records = records_ + first;
    for_each_slot([=](Size, Size slot) { ++next[slot >> bits]; });
    std::uint32_t total = 0;
    for (Size bucket = 0; bucket < count_; ++bucket) total += std::exchange(next[bucket], total);
    for_each_slot([=](Size k, Size slot) {
      std::uint32_t place = next[slot >> bits]++;
      if (place >= length) throw_bad_index();
      records[place] = std::uint32_t(k << bits | (slot & ((1u << bits) - 1)));
    });
  }

  Size entries_;
  int bits_;
  Size count_, chunk_, chunks_;
  std::vector<std::uint32_t> starts_;
  Scratch<std::uint32_t> record_space_;
  std::uint32_t* records_;
};

struct Task {
  Size bucket, first_slot, end_slot;
};

// The pieces of work, each a list of tasks. A bucket with more than its share is cut up by slot.
std::vector<std::vector<Task>> plan_pieces(const Layout& layout, const Line& line,
                                           const Buckets& buckets, int threads) {
  std::vector<std::vector<Task>> pieces(1);
  Size share = ceil_div(layout.entries + (line.start ? layout.slots : 0), 16 * threads), filled = 0;
  auto add = [&](Task task, Size work) {
    if (filled + work > share && filled > 0) pieces.emplace_back(), filled = 0;
    pieces.back().push_back(task);
    filled += work;
  };
  for (Size bucket = 0; bucket < buckets.count(); ++bucket) {
    Size first = buckets.first_slot(bucket), entries = buckets.entries_in(bucket);
    Size end = std::min(layout.slots, buckets.first_slot(bucket + 1));
    Size parts = threads == 1 ? 1 : ceil_div(entries, 8 * share);
    if (parts < 2) {
      if (entries > 0 || line.start)
        add({bucket, first, end}, entries + (line.start ? end - first : 0));
      continue;
    }
    std::vector<Size> sample;
    buckets.for_each_run(bucket, [&, stride = entries / 1024 + 1](Size length, auto entry_at) {
      for (Size k = 0; k < length; k += stride) sample.push_back(entry_at(k).slot);
    });
    std::vector<Size> cuts = balanced_cuts(std::move(sample), first, end, parts);
    for (std::size_t c = 1; c < cuts.size(); ++c) add({bucket, cuts[c - 1], cuts[c]}, share);
  }
  return pieces;
}

}  // namespace

void reduce_by_buckets(const Layout& layout, const Line& line, int threads) {
  Buckets buckets(layout, line, threads);
  auto pieces = plan_pieces(layout, line, buckets, threads);
  parallel_each(pieces.size(), threads, [&](Size piece) {
    Window window(layout);
    for (const Task& task : pieces[piece]) {
      window.open(line, task.first_slot, task.end_slot);
      buckets.for_each_run(task.bucket, [&](Size length, auto at) { window.offer(length, at); });
      window.close();
    }
  });
}

}  // namespace stridewise
