// Loads, stores, prefetches and scratch space.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>

#include "blocks.h"

namespace stridewise {

constexpr Size cache_line = 64;

#ifdef __AVX2__
constexpr Size vector_bytes = 32;
#else
constexpr Size vector_bytes = 16;
#endif

template <class T, Size Bytes = vector_bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, Size Bytes = vector_bytes>
using Vector = typename VectorOf<T, Bytes>::type;

template <class T>
constexpr Size size_of = sizeof(T);

template <class T>
inline T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
inline void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// A prefetch may aim anywhere, even by an unchecked index, so its address is an integer.
inline void prefetch(const void* base, std::uint64_t offset = 0) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset));
  asm volatile("");  // or GCC drops a loop or function that only prefetches
}

// Only as far as the second-level cache, which lets more lines be on their way at once.
inline void prefetch_far(const void* base, std::uint64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset),
                     0, 2);
  asm volatile("");
}

// Packed operands are prefetched this many bytes ahead.
constexpr Size stream_lead = 2048;

inline void prefetch_bytes(const void* base, std::uint64_t offset, Size bytes) {
  for (Size done = 0; done < bytes; done += cache_line) prefetch(base, offset + done);
  if (bytes > 0) prefetch(base, offset + bytes - 1);
}

// Asks for huge pages under fresh memory, which then takes 512 times fewer page faults.
void advise_huge_pages(char* data, Size bytes);

// Faults in the pages of an array that is about to be wholly overwritten, each from one thread.
// Kernels that write across many pages at once call it, or every thread would zero every page.
void touch_pages(const Array& array);

// Uninitialised space that starts on a cache line. Large space is kept for reuse afterwards.
template <class T>
class Scratch {
 public:
  explicit Scratch(Size count) : space_(nullptr, Free{keeps(count * size_of<T>)}) {
    Size bytes = count * size_of<T>;
    if (space_.get_deleter().is_block) {
      space_.reset(acquire_block(bytes));
      if (!space_) throw std::bad_alloc();
    } else if (count != 0) {
      space_.reset(new char[bytes + cache_line]);
      advise_huge_pages(space_.get(), bytes);
    }
  }
  T* data() const {
    return reinterpret_cast<T*>(space_.get() +
                                -reinterpret_cast<std::uintptr_t>(space_.get()) % cache_line);
  }

 private:
  struct Free {
    bool is_block;
    void operator()(char* data) const { is_block ? release_block(data) : delete[] data; }
  };
  std::unique_ptr<char[], Free> space_;
};

}  // namespace stridewise
