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

void last_entry(const Array& out, const Array& index, int dim, Size slots) {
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
  with_index_type(index.dtype, [&](auto type) {
    parallel_ranges(lines.count(), threads, [&](Size begin, Size end) {
      FirstSeen& seen = tables.local();
      Cursor line(lines, begin);
      for (Size l = begin; l < end; ++l, line.next()) {
        seen.clear();
        for (Size e = entries - 1; e >= 0; --e) {
          const char* at = index.data + line.offset[by] + e * index.strides[dim];
          Size last = seen.first_of(checked<decltype(type)>(at, slots), e);
          store(out.data + line.offset[to] + e * out.strides[dim], last);
        }
      }
    });
  });
}

}  // namespace stridewise
