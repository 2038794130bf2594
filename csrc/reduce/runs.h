// Combining entries that come sorted by slot. A slot's row stays in registers for its whole run of
// entries, a block of columns at a time, rather than being loaded and stored for each.
#pragma once

#include "reduce/rows.h"

namespace stridewise {

enum class Scaling { none, by_entry, by_vector };

template <class R, Scaling scaling>
class RunCombiner {
  using T = typename R::Value;

 public:
  static constexpr Size most_vectors = 1024;

  explicit RunCombiner(const Batch& batch)
      : batch_(batch), row_bytes_(batch.rows.width * size_of<T>), ahead_(row_bytes_) {
    for (Size v = 0; scaling == Scaling::by_vector && v * vector_bytes < row_bytes_; ++v) {
      head_of_[v] = std::uint16_t(v * vector_bytes * batch.heads / row_bytes_);
    }
  }

  void combine(Table table) const {
    if (row_bytes_ >= 8 * vector_bytes) return combine<Vector<T>, 8>(table);
    if (row_bytes_ >= 4 * vector_bytes) return combine<Vector<T>, 4>(table);
    if (row_bytes_ >= 2 * vector_bytes) return combine<Vector<T>, 2>(table);
    if (row_bytes_ >= vector_bytes) return combine<Vector<T>, 1>(table);
    if (row_bytes_ >= 16) return combine<Vector<T, 16>, 1>(table);
    if (row_bytes_ == 3 * size_of<T>) return combine<T, 3>(table);
    combine<T, 1>(table);
  }

 private:
  // The first block is `Count` of V. It also finds where the run ends, and prefetches.
  template <class V, int Count>
  [[gnu::noinline]] void combine(Table table) const {
    const Batch batch = batch_;
    const Size ahead = ahead_.rows, last = batch.rows.known - 1, lead = Count * size_of<V>;
    const Size rest = ahead_.bytes - lead, row_bytes = row_bytes_;
    auto warm = [=](Size k) {
      const char* row = batch.rows.at[std::min(k, last)];
      prefetch_bytes(row, 0, lead);
      if (rest > 0) prefetch_bytes(row, lead, rest);
    };
    for (Size k = 0; k < std::min(ahead, batch.rows.known); ++k) warm(k);
    for (Size first = 0, end; first < batch.rows.count; first = end) {
      Size slot = batch.slots[first], at = lead;
      char* held = table.row(slot);
      end = block<V, Count>(batch, held, 0, first, [=](Size k) {
        if (last >= 0) warm(k - 1 + ahead);
        return k < batch.rows.count && batch.slots[k] == slot;
      });
      if (at == row_bytes) continue;
      auto blocks = [&](auto zero, auto count) {
        for (Size bytes = count * sizeof zero; at + bytes <= row_bytes; at += bytes) {
          block<decltype(zero), count>(batch, held, at, first, [end](Size k) { return k < end; });
        }
      };
      if constexpr (Count == 8) {
        blocks(V{}, Constant<8>{});
        blocks(V{}, Constant<4>{});
      }
      blocks(V{}, Constant<1>{});
      blocks(Vector<T, 16>{}, Constant<1>{});
      blocks(T{}, Constant<1>{});
    }
  }

  template <class V, int Count, class GoesOn>
  [[gnu::always_inline]] Size block(const Batch& batch, char* held, Size at, Size k,
                                    GoesOn goes_on) const {
    V sums[Count];
#pragma GCC unroll 8
    for (int v = 0; v < Count; ++v) sums[v] = load<V>(held + at + v * sizeof(V));
    do {
      const char* row = batch.rows.at[k] + at;
#pragma GCC unroll 8
      for (int v = 0; v < Count; ++v) {
        V x = load<V>(row + v * sizeof(V));
        if constexpr (scaling != Scaling::none) {
          Size place =
              scaling == Scaling::by_entry ? k : k * batch.heads + head_of_[at / vector_bytes + v];
          x = load<T>(batch.scales + place * size_of<T>) * x;
        }
        sums[v] = R::apply(sums[v], x);
      }
    } while (goes_on(++k));
#pragma GCC unroll 8
    for (int v = 0; v < Count; ++v) store(held + at + v * sizeof(V), sums[v]);
    return k;
  }

  const Batch batch_;
  const Size row_bytes_;
  const Lookahead ahead_;
  std::uint16_t head_of_[scaling == Scaling::by_vector ? most_vectors : 1];
};

// Does nothing and returns false if a row has several heads that do not fill whole vectors.
template <class R>
bool try_combine_runs(Table table, const Batch& batch) {
  if (!batch.scales) {
    RunCombiner<R, Scaling::none>(batch).combine(table);
    return true;
  }
  if constexpr (is_sum<R>) {
    using ByVector = RunCombiner<R, Scaling::by_vector>;
    if (batch.heads == 1) {
      RunCombiner<R, Scaling::by_entry>(batch).combine(table);
      return true;
    }
    Size bytes = batch.rows.width * size_of<typename R::Value>;
    if (bytes / batch.heads % vector_bytes == 0 && bytes / vector_bytes <= ByVector::most_vectors) {
      ByVector(batch).combine(table);
      return true;
    }
  }
  return false;
}

}  // namespace stridewise
