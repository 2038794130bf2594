// Large blocks of memory, kept for reuse once they are freed.
//
// The first write to fresh memory makes the system find and clear each page, which takes longer
// than most kernels do. An idle block is marked as such: the system may take its pages back if
// it runs short, and otherwise they stay in place.
#pragma once

#include "array.h"

namespace stridewise {

// Below this, the C library's allocator reuses memory well enough by itself.
constexpr Size smallest_kept_block = 4 << 20;

// Whether this thread should take memory of this size from the blocks.
bool keeps(Size bytes);

// Uninitialised memory that starts on a cache line, or null if there is none even after all idle
// blocks have been given back.
char* acquire_block(Size bytes) noexcept;
void release_block(char* data) noexcept;
Size block_size(const char* data);

// The most bytes to keep idle, those reserved included. Returns the earlier limit.
Size set_keep_limit(Size bytes);
// While set, this thread takes no blocks. Returns the earlier setting.
bool set_keeping_off(bool off);
bool is_keeping_off();
void give_back_idle_blocks();
Size idle_bytes();

// For memory that another allocator owns, and that Python keeps idle within the same limit.
// `reserve` returns false if there is no room for it; otherwise it marks the memory idle.
bool reserve(char* data, Size bytes);
void unreserve(char* data, Size bytes);

}  // namespace stridewise
