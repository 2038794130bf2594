#include "last_entry.h"

#include "index.h"
#include "plan.h"

namespace stridewise {
namespace {

enum Operand { to, by };

// The entry that was first seen for each slot, in a hash table that is at most half full.
// With few enough slots, each has a cell of its own.
class FirstSeen {
 public:
  FirstSeen(Size entries, Size slots)
      : hashes_(slots > 2 * entries),
        bits_(64 - __builtin_clzll(2 * entries - 1)),
        size_(hashes_ ? Size(1) << bits_ : slots),
        cells_(size_) {}

  void clear() { std::fill_n(cells_.data(), size_, Cell{empty, 0}); }

  Size first_of(Size slot, Size entry) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    Cell* cells = cells_.data();
    Size at = hashes_ ? Size(slot * golden_ratio >> (64 - bits_)) : slot;
    while (cells[at].slot != slot && cells[at].slot != empty) at = (at + 1) & (size_ - 1);
    if (cells[at].slot == empty) cells[at] = {slot, entry};
    return cells[at].entry;
  }

 private:
  static constexpr Size empty = -1;
  struct Cell {
    Size slot, entry;
  };

  bool hashes_;
  int bits_;
  Size size_;
  Scratch<Cell> cells_;
};

}  // namespace

void last_entry(const Array& out, const Array& index, int dim, Size slots, Ignored ignored) {
  require(out.ndim == index.ndim && out.dtype == DType::int64 && 0 <= dim && dim < out.ndim,
          "last_entry: mismatch");
  Axes lines;
  for (int d = 0; d < out.ndim; ++d) {
    require(out.shape[d] == index.shape[d], "last_entry: shapes differ");
    if (d != dim) lines.push_back({out.shape[d], {out.strides[d], index.strides[d]}});
  }
  if (out.size() == 0) return;
  simplify(lines);
  Size entries = out.shape[dim];
  int threads = int(std::min<Size>(threads_for(out.size() * 2 * out.itemsize), lines.count()));
  PerThread<FirstSeen> tables(threads, entries, slots);
  parallel_ranges(lines.count(), threads, [&](Size begin, Size end) {
    FirstSeen& seen = tables.local();
    Cursor line(lines, begin);
    for (Size l = begin; l < end; ++l, line.next()) {
      seen.clear();
      const Size step = index.strides[dim], out_step = out.strides[dim], last = entries - 1;
      Indices backwards{index.data + line.offset[by] + last * step, -step, index.dtype, slots,
                        ignored};
      for_each_block(backwards, 0, entries, [&](Size done, const Size* slot, Size count) {
        for (Size k = 0, e = last - done; k < count; ++k, --e) {
          Size found = slot[k] < 0 ? -1 : seen.first_of(slot[k], e);
          store(out.data + line.offset[to] + e * out_step, found);
        }
      });
    }
  });
}

}  // namespace stridewise
