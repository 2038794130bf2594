// The strategies that need no sorting: by owners, and on entries that come sorted.
#include "reduce/strategies.h"

namespace stridewise {

std::vector<Size> balanced_cuts(std::vector<Size> sample, Size first, Size end, Size parts) {
  std::sort(sample.begin(), sample.end());
  std::vector<Size> cuts{first};
  for (Size part = 1; part < parts && !sample.empty(); ++part) {
    // A popular slot cannot be shared, so the cut goes on whichever side of it is nearer.
    auto ideal = sample.begin() + sample.size() * part / parts;
    auto [low, high] = std::equal_range(sample.begin(), sample.end(), *ideal);
    Size cut = *ideal + (high - ideal < ideal - low);
    if (cuts.back() < cut && cut < end) cuts.push_back(cut);
  }
  cuts.push_back(end);
  return cuts;
}

void reduce_by_owners(const Layout& layout, const Line& line, const Windows& windows, int threads) {
  std::vector<Size> sample(std::min<Size>(layout.entries, 256 * threads));
  Size stretch = layout.entries / Size(sample.size());
  // Uneven spacing, in case the index is periodic.
  for (Size k = 0; k < Size(sample.size()); ++k) sample[k] = k * stretch + k * k % stretch;
  layout.indices(line).pick(sample.data(), sample.size(), sample.data());
  std::vector<Size> cuts = balanced_cuts(std::move(sample), 0, layout.slots, threads);
  parallel_each(cuts.size() - 1, threads, [&](Size owner) {
    Window& window = windows.local();
    window.open(line, cuts[owner], cuts[owner + 1]);
    window.offer_all();
    window.close();
  });
}

void reduce_sorted(const Layout& layout, const Line& line, const Windows& windows, int threads) {
  const Reduction& r = layout.reduction;
  for (const Array* array : {&r.offsets, &r.order}) {
    require(array->dtype == DType::int64 && array->is_contiguous(), "need contiguous int64");
  }
  require(r.offsets.size() == layout.slots + 1 && r.order.size() == layout.entries, "bad sort");
  auto offset = [&](Size slot) {
    return checked<Size>(r.offsets.data + 8 * slot, layout.entries + 1);
  };

  // A slot costs about as much as an entry does, so pieces are cut by the sum of the two.
  auto slot_at = [&](Size work) {
    Size low = 0;
    for (Size high = layout.slots; low < high;) {
      Size middle = low + (high - low) / 2;
      offset(middle) + middle < work ? low = middle + 1 : high = middle;
    }
    return low;
  };
  Size window_slots = Size(1) << layout.window_bits;
  parallel_ranges(layout.entries + layout.slots, threads, [&](Size begin, Size end) {
    Window& window = windows.local();
    for (Size first = slot_at(begin), last = slot_at(end); first < last; first += window_slots) {
      Size stop = std::min(last, first + window_slots);
      window.open(line, first, stop);
      for (Size slot = first; slot < stop; ++slot) {
        const char* order = r.order.data + 8 * offset(slot);
        window.offer(offset(slot + 1) - offset(slot), [=, entries = layout.entries](Size k) {
          return Entry{slot, checked<Size>(order + 8 * k, entries)};
        });
      }
      window.close();
    }
  });
}

}  // namespace stridewise
