// The entries with the largest or smallest values of each group.
#include "groups/members.h"
#include "pool.h"

namespace stridewise {
namespace {

// Turns a key into one that is smaller the better the value ranks. A missing value ranks first.
struct Ranking {
  SortKey flip, shift;

  Ranking(const KeyFormat& format, bool largest)
      : flip(largest ? ~SortKey(0) : 0), shift(!largest && format.has_missing) {}
  SortKey operator()(SortKey key) const { return (key ^ flip) + shift; }
};

struct Candidate {
  SortKey key;
  std::uint64_t entry;  // all ones, which is -1, in an empty place

  bool operator<(const Candidate& other) const {
    return (key < other.key) | ((key == other.key) & (entry < other.entry));
  }
};

void by_selecting(const GroupedValues& from, Ranking ranking, Size k, Size* out) {
  const Size groups = from.offsets.size() - 1, inner = from.values.shape[2];
  for_each_group(from, 2, [&](const Members& members) {
    const Size count = members.count, found = std::min(k, count);
    SortKey* keys = members.keys;
    for (Size m = 0; m < count; ++m) keys[m] = ranking(keys[m]);
    // All that rank before the last place are in, and then the earliest of those that tie for it.
    SortKey last = missing_key;
    Size ties = count;
    if (found < count) {
      SortKey* copy = members.spare;
      std::copy_n(keys, count, copy);
      select_rank(copy, count, found - 1);
      last = copy[found - 1];
      ties = std::count(copy, copy + found, last);
    }
    Candidate* best = reinterpret_cast<Candidate*>(members.spare);
    for (Size m = 0, kept = 0; kept < found; ++m) {
      best[kept] = {keys[m], std::uint64_t(members.entries[m])};
      const bool takes_tie = (keys[m] == last) & (ties > 0);
      kept += (keys[m] < last) | takes_tie;
      ties -= takes_tie;
    }
    std::sort(best, best + found);
    Size* places = out + (members.outer * groups + members.group) * k * inner + members.column;
    for (Size place = 0; place < k; ++place)
      places[place * inner] = place < found ? Size(best[place].entry) : -1;
  });
}

// Puts a candidate in its place among the k best, which drops the worst.
inline void insert(Candidate* best, Size k, Candidate next) {
  for (Size place = 0; place < k; ++place) {
    const Candidate held = best[place];
    const bool wins = next < held;
    best[place] = {either(wins, next.key, held.key), either(wins, next.entry, held.entry)};
    next = {either(wins, held.key, next.key), either(wins, held.entry, next.entry)};
  }
}

// One pass over the entries in their own order. Each thread keeps the best k of every group for its
// own stretch, and most values are turned away by one comparison with the worst of those.
void by_streaming(const GroupedValues& from, Ranking ranking, Size groups, Size k, Size* out) {
  const Array &values = from.values, &mask = from.mask;
  const Size entries = values.shape[1], slots = groups + 1;  // the last takes what is left out
  require(values.size() == entries && from.index.size() == entries, "top_entries: need a sort");
  const Indices index = indices_of(from.index, groups).ignoring(from.ignored, groups);
  const KeyFormat format = from.format();
  const bool skips_missing = from.skipna && format.has_missing;
  const int threads = threads_for(entries * 16);
  const Size parts = std::clamp<Size>(entries / (2 * slots * k), 1, threads);
  Scratch<Candidate> candidates(parts * slots * k);
  Scratch<SortKey> thresholds(parts * slots);

  parallel_each(parts, threads, [&](Size part) {
    Candidate* best = candidates.data() + part * slots * k;
    SortKey* worst = thresholds.data() + part * slots;
    std::fill_n(best, slots * k, Candidate{missing_key, ~std::uint64_t(0)});
    std::fill_n(worst, slots, missing_key);
    auto offer = [=, &values, &mask](Size first, Size* group, Size count) {
      SortKey keys[index_block];
      format.read(values.data + first * values.strides[1], values.strides[1], count, keys);
      for (Size m = 0; skips_missing && m < count; ++m)
        group[m] = keys[m] == missing_key ? groups : group[m];
      for (Size m = 0; mask && m < count; ++m)
        group[m] = mask.data[(first + m) * mask.strides[1]] ? groups : group[m];
      for (Size m = 0; m < count; ++m) keys[m] = ranking(keys[m]);
      // Listing the few that may get in, with no branch, spares a misprediction for each.
      Size hopeful[index_block], listed = 0;
      for (Size m = 0; m < count; ++m) {
        hopeful[listed] = m;
        listed += keys[m] <= worst[group[m]];
      }
      for (Size h = 0; h < listed; ++h) prefetch(best + group[hopeful[h]] * k);
      for (Size h = 0; h < listed; ++h) {
        const Size m = hopeful[h];
        Candidate* own = best + group[m] * k;
        insert(own, k, {keys[m], std::uint64_t(first + m)});
        worst[group[m]] = own[k - 1].key;
      }
    };
    for_each_block(index, entries * part / parts, entries * (part + 1) / parts, offer);
  });

  parallel_ranges(groups, threads_for(parts * groups * k * 32), [&](Size begin, Size end) {
    for (Size group = begin; group < end; ++group) {
      Candidate* best = candidates.data() + group * k;
      for (Size part = 1; part < parts; ++part) {
        for (Size place = 0; place < k; ++place) insert(best, k, best[part * slots * k + place]);
      }
      for (Size place = 0; place < k; ++place) out[group * k + place] = Size(best[place].entry);
    }
  });
}

}  // namespace

void top_entries(const GroupedValues& from, bool largest, const Array& out) {
  from.check();
  require(out.ndim == 4 && out.shape[0] == from.values.shape[0] &&
              out.shape[3] == from.values.shape[2] &&
              (!from.offsets || from.offsets.size() == out.shape[1] + 1) && out.shape[2] > 0,
          "top_entries: mismatch");
  Size* entries = packed_result<Size>(out, DType::int64, out.size());
  const Ranking ranking(from.format(), largest);
  if (from.offsets) return by_selecting(from, ranking, out.shape[2], entries);
  by_streaming(from, ranking, out.shape[1], out.shape[2], entries);
}

}  // namespace stridewise
