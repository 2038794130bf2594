// A small pool of threads. OpenMP is avoided because it hangs in a forked child.
//
// Workers start on first use. The caller takes part, and waits only for pieces that a worker has
// claimed, so a starved worker delays nobody. A call made while the pool is busy, from inside a
// piece or from another thread, runs inline. A forked child starts a pool of its own.
//
// A piece must not allocate or use a thread_local: glibc reserves 64 MB of address space for each
// thread that calls malloc.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "interrupt.h"
#include "settings.h"

namespace stridewise {

// How many threads a job that moves this many bytes should use.
int threads_for(Size bytes);

// While set, this thread's calls use no other thread. Returns the earlier setting.
bool set_single_threaded(bool single);

// Another library's threads. Its `parallel_for` calls run(begin, end, context) on ranges that cover
// [first, last), each from one of those threads, and returns once all are done.
struct BorrowedThreads {
  using Run = void (*)(std::int64_t begin, std::int64_t end, void* context);
  std::int32_t (*parallel_for)(std::int64_t first, std::int64_t last, std::int64_t grain, Run run,
                               void* context);
  int count;
};

// While `parallel_for` is not null, this thread's calls run on those threads in place of the pool,
// except after a fork. Returns the earlier setting.
BorrowedThreads borrow_threads(BorrowedThreads threads);

bool is_inside_piece();

// Which of its job's threads is calling, counted from 0.
int current_seat();

// Scratch state for each thread of a job. Kernels allocate it before they write anything, so
// that running out of memory leaves the target as it was.
template <class T>
class PerThread {
 public:
  template <class... Args>
  explicit PerThread(int threads, const Args&... args) {
    for (int t = 0; t < threads; ++t) items_.push_back(std::make_unique<T>(args...));
  }
  T& local() const { return *items_[items_.size() == 1 ? 0 : current_seat()]; }
  template <class Body>
  void for_each(const Body& body) const {
    for (const auto& item : items_) body(*item);
  }

 private:
  std::vector<std::unique_ptr<T>> items_;
};

void run_pieces(Size count, int threads, void (*run)(const void*, Size), const void* context);

// Makes one call on a thread with a stack for any kernel, waits for it, and rethrows its exception.
void run_on_new_thread(void (*run)(const void*), const void* context);

// Calls body(piece) for each piece in [0, count), and rethrows the first exception.
template <class Body>
void parallel_each(Size count, int threads, const Body& body) {
  auto run = [](const void* context, Size piece) { (*static_cast<const Body*>(context))(piece); };
  run_pieces(count, threads, run, &body);
}

// Calls body(begin, end) on ranges that cover [0, count).
template <class Body>
void parallel_ranges(Size count, int threads, const Body& body) {
  if (count == 0) return;
  Size length = ceil_div(count, threads == 1 ? 1 : threads * 16);
  parallel_each(ceil_div(count, length), threads,
                [&](Size piece) { body(piece * length, std::min(count, (piece + 1) * length)); });
}

}  // namespace stridewise
