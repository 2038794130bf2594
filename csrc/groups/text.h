// A string as the hash table and the sort see it.
#pragma once

#include <algorithm>

#include "groups/sort_keys.h"

namespace stridewise {

struct Text {
  static constexpr Size head_bytes = 16;

  // The first bytes, padded with zeros. Most labels fit, and are compared without `data`.
  std::uint64_t head[2];
  const char* data;
  Size length;  // in bytes, or -1 for a missing string

  // Memory may be read as far as `end`. Building a Text apart and copying it here would stall.
  void point_at(const char* start, Size bytes, const char* end) {
    data = start, length = bytes;
    if (end - start >= head_bytes) {
      // Lengths come in no order that a processor can predict, so a mask does the padding.
      static constexpr std::uint64_t ones_then_zeros[4] = {missing_key, missing_key, 0, 0};
      const char* mask =
          reinterpret_cast<const char*>(ones_then_zeros) + head_bytes - std::min(bytes, head_bytes);
      const std::uint64_t first = load<std::uint64_t>(start) & load<std::uint64_t>(mask);
      const std::uint64_t second = load<std::uint64_t>(start + 8) & load<std::uint64_t>(mask + 8);
      head[0] = first, head[1] = second;
    } else {
      head[0] = head[1] = 0;
      if (bytes > 0) std::memcpy(head, start, std::min(bytes, head_bytes));
    }
  }
  static Text missing() { return {{0, 0}, nullptr, -1}; }

  // Eight bytes, starting at 8 * place, padded with zeros.
  std::uint64_t word(Size place) const {
    if (place < 2) return head[place];
    const Size left = length - 8 * place;
    if (left >= 8) return load<std::uint64_t>(data + 8 * place);
    return left <= 0 ? 0 : load<std::uint64_t>(data + length - 8) >> (64 - 8 * left);
  }

  bool operator==(const Text& other) const {
    std::uint64_t differs =
        (head[0] ^ other.head[0]) | (head[1] ^ other.head[1]) | (length ^ other.length);
    if (length <= head_bytes || differs) return !differs;
    for (Size at = head_bytes; at + 8 < length; at += 8)
      differs |= load<std::uint64_t>(data + at) ^ load<std::uint64_t>(other.data + at);
    return !differs &&
           load<std::uint64_t>(data + length - 8) == load<std::uint64_t>(other.data + length - 8);
  }
};

inline std::uint64_t hash_of(const Text& text) {
  constexpr std::uint64_t odd = 0xd6e8feb86659fd93;
  auto mixed = [](std::uint64_t hash, std::uint64_t word) {
    hash *= odd;
    return (hash ^ hash >> 32) + word;
  };
  std::uint64_t hash = mixed(mixed(text.head[0] + text.length, text.head[1]), 0);
  if (text.length > Text::head_bytes) {
    for (Size at = Text::head_bytes; at + 8 < text.length; at += 8)
      hash = mixed(hash, load<std::uint64_t>(text.data + at));
    hash = mixed(mixed(hash, load<std::uint64_t>(text.data + text.length - 8)), 0);
  }
  return hash * odd;
}

}  // namespace stridewise
