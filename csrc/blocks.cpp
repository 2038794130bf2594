#include "blocks.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "bytes.h"
#include "system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes) (void(data), void(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes) (void(data), void(bytes))
#endif

namespace stridewise {
namespace {

constexpr Size huge_page = 2 << 20;
// A block serves a request that leaves no more than this part of it unused.
constexpr Size most_unused_part = 4;
// Reserved memory cannot be evicted from here, so it leaves this part of the limit to the blocks.
constexpr Size blocks_own_part = 8;
constexpr int most_idle_blocks = 256;
// Marking a block idle, and writing to it again, would slow down a loop whose result stays in
// cache. So the latest few of up to this size are not marked until others have taken their places.
constexpr int most_unmarked = 2;
constexpr Size largest_unmarked = 16 << 20;

thread_local bool keeping_off = false;

// Lies in the cache line before a block's data while the block is in use.
struct Header {
  Size capacity, bytes;
};

struct Block {
  char* start;
  Size capacity;
};

Size rounded_up(Size bytes, Size unit) { return ceil_div(bytes, unit) * unit; }

// Small pages are left alone: each would cost as much to mark, and to write again, as a huge one.
void mark_idle(Block block) {
  Size lead = -reinterpret_cast<std::uintptr_t>(block.start) % huge_page;
  Size whole = (block.capacity - lead) / huge_page * huge_page;
  if (whole > 0) os::mark_pages_idle(block.start + lead, whole);
}

// It starts on a huge page, so that all but its end can be made of them.
Block map_block(Size bytes) {
  Size capacity = rounded_up(bytes, os::page_size());
  char* start = os::map_pages(capacity, huge_page);
  if (!start) return {nullptr, 0};
  advise_huge_pages(start, capacity);
  return {start, capacity};
}

void unmap_block(Block block) {
  ASAN_UNPOISON_MEMORY_REGION(block.start, block.capacity);
  os::unmap_pages(block.start, block.capacity);
}

// The idle blocks, oldest first. It allocates nothing, so that freeing cannot fail.
class Shelf {
 public:
  std::mutex mutex;
  std::atomic<Size> limit{0};

  Size held() const { return idle_ + reserved_; }

  // The smallest that fits and, among equals, the latest, which may still be in cache.
  Block take(Size bytes) {
    int best = -1;
    for (int k = 0; k < count_; ++k) {
      Size capacity = blocks_[k].capacity;
      bool fits = bytes <= capacity && capacity - bytes <= capacity / most_unused_part;
      if (fits && (best < 0 || capacity <= blocks_[best].capacity)) best = k;
    }
    return best < 0 ? Block{nullptr, 0} : removed(best);
  }

  void put(Block block) {
    if (reserved_ + block.capacity > limit) return unmap_block(block);
    if (count_ == most_idle_blocks) unmap_block(removed(0));
    shrink_to(limit - block.capacity);
    blocks_[count_++] = block;
    idle_ += block.capacity;
    begin_idling(block);
  }

  bool reserve(Block block) {
    if (reserved_ + block.capacity > limit - limit / blocks_own_part) return false;
    reserved_ += block.capacity;
    shrink_to(limit);
    // This memory is not ours, so it is marked now or never.
    if (reserved_ > most_unmarked * largest_unmarked) mark_idle(block);
    ASAN_POISON_MEMORY_REGION(block.start, block.capacity);
    return true;
  }

  void unreserve(Size bytes) { reserved_ -= bytes; }

  void shrink_to(Size bytes) {
    while (count_ > 0 && held() > bytes) unmap_block(removed(0));
  }

 private:
  Block removed(int k) {
    Block block = blocks_[k];
    std::copy(blocks_ + k + 1, blocks_ + count_--, blocks_ + k);
    idle_ -= block.capacity;
    end_idling(block);
    return block;
  }

  void begin_idling(Block block) {
    ASAN_POISON_MEMORY_REGION(block.start, block.capacity);
    for (int k = 0; block.start && block.capacity <= largest_unmarked && k < most_unmarked; ++k) {
      std::swap(block, unmarked_[k]);
    }
    if (block.start) mark_idle(block);
  }

  // Memory that is in use again must never be marked, or the system could drop its contents.
  void end_idling(Block block) {
    for (Block& each : unmarked_) {
      if (each.start == block.start) each = {};
    }
  }

  Block unmarked_[most_unmarked] = {};  // the latest first
  Block blocks_[most_idle_blocks];
  int count_ = 0;
  Size idle_ = 0, reserved_ = 0;
};

// Never destroyed, since arrays may be freed during the exit. The lock is held across a fork, so
// that the child's list is whole. Its idle pages are the parent's too, so it lets them go.
Shelf* const shelf = [] {
  os::at_fork([] { shelf->mutex.lock(); }, [] { shelf->mutex.unlock(); },
              [] {
                shelf->shrink_to(0);
                shelf->mutex.unlock();
              });
  return new Shelf;
}();

// The sanitizer treats the header as out of bounds, like all else around the data.
Header header_of(const char* data) {
  ASAN_UNPOISON_MEMORY_REGION(data - cache_line, cache_line);
  Header header = load<Header>(data - cache_line);
  ASAN_POISON_MEMORY_REGION(data - cache_line, cache_line);
  return header;
}

}  // namespace

bool keeps(Size bytes) {
  return bytes >= smallest_kept_block && bytes < shelf->limit && !keeping_off;
}

char* acquire_block(Size bytes) noexcept {
  if (bytes > Size(1) << 62) return nullptr;
  Size needed = bytes + 2 * cache_line;  // the header, and a margin that overruns are seen in
  std::unique_lock lock(shelf->mutex);
  Block block = shelf->take(needed);
  lock.unlock();
  if (!block.start) block = map_block(needed);
  if (!block.start) {
    give_back_idle_blocks();
    block = map_block(needed);
    if (!block.start) return nullptr;
  }
  char* data = block.start + cache_line;
  ASAN_UNPOISON_MEMORY_REGION(block.start, cache_line + bytes);
  store(block.start, Header{block.capacity, bytes});
  ASAN_POISON_MEMORY_REGION(block.start, cache_line);
  ASAN_POISON_MEMORY_REGION(data + bytes, block.capacity - cache_line - bytes);
  return data;
}

void release_block(char* data) noexcept {
  Block block{data - cache_line, header_of(data).capacity};
  if (block.capacity < smallest_kept_block) return unmap_block(block);
  std::lock_guard lock(shelf->mutex);
  shelf->put(block);
}

Size block_size(const char* data) { return header_of(data).bytes; }

Size set_keep_limit(Size bytes) {
  std::lock_guard lock(shelf->mutex);
  shelf->shrink_to(bytes);
  return shelf->limit.exchange(bytes);
}

bool set_keeping_off(bool off) { return std::exchange(keeping_off, off); }

bool is_keeping_off() { return keeping_off; }

void give_back_idle_blocks() {
  std::lock_guard lock(shelf->mutex);
  shelf->shrink_to(0);
}

Size idle_bytes() {
  std::lock_guard lock(shelf->mutex);
  return shelf->held();
}

bool reserve(char* data, Size bytes) {
  std::lock_guard lock(shelf->mutex);
  return shelf->reserve({data, bytes});
}

void unreserve(char* data, Size bytes) {
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  std::lock_guard lock(shelf->mutex);
  shelf->unreserve(bytes);
}

}  // namespace stridewise
