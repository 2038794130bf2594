#include "pool.h"

#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "cpus.h"
#include "stack.h"

namespace stridewise {

namespace {

thread_local bool single_threaded = false;
thread_local BorrowedThreads borrowed{};
bool forked = false;  // then other libraries' threads are gone, though they do not know it
const int cpus_at_start = int(usable_cpus().count());

const os::ThreadLocal seat_mark;  // inside a piece, the thread's seat plus 1

// Sleeping and waking costs more than the gap between two phases of one kernel usually lasts.
template <class Condition>
void spin_briefly(Condition done) {
  auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

// Each thread has a stretch of neighbouring pieces, so that two rarely fault on the same page,
// and helps with the others' once its own is done.
class Job {
 public:
  Job(Size count, int threads, void (*run)(const void*, Size), const void* context)
      : shares_(threads), run_(run), context_(context) {
    std::fegetenv(&rounding_);
    for (int t = 0; t < threads; ++t) {
      shares_[t].next = count * t / threads;
      shares_[t].end = count * (t + 1) / threads;
    }
  }

  int threads() const { return int(shares_.size()); }

  void work(int seat) noexcept {
    if (!seat_mark.set(seat + 1) && seat != 0) return;  // unmarked, it would pass for seat 0
    std::fenv_t own_rounding;                           // a borrowed thread must go back as it came
    const bool was_stoppable = is_stoppable();
    if (seat != 0) {
      std::fegetenv(&own_rounding);
      std::fesetenv(&rounding_);
      set_stoppable(stoppable_);
    }
    try {
      for (int t = 0; t < threads(); ++t) {
        Share& share = shares_[(seat + t) % threads()];
        for (Size piece; !failed_ && (piece = share.next++) < share.end;) {
          stop_if_interrupted();
          run_(context_, piece);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    if (seat != 0) {
      std::fesetenv(&own_rounding);
      set_stoppable(was_stoppable);
    }
    seat_mark.set(0);
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<Size> next;
    Size end;
  };
  std::vector<Share> shares_;
  void (*run_)(const void*, Size);
  const void* context_;
  std::fenv_t rounding_;  // the caller may flush subnormals to zero, and workers must do as it does
  const bool stoppable_ = is_stoppable();
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

class Pool {
 public:
  void run(Job& job) {
    if (busy_.exchange(true)) return job.work(0);
    grow(job.threads() - 1);
    keep_workers_off_this_cpu();
    {
      std::lock_guard lock(mutex_);
      job_ = &job;
      seats_taken_ = 1;
      ++posted_;
    }
    for (int t = 1; t < job.threads(); ++t) job_posted_.notify_one();
    job.work(0);
    {
      std::lock_guard lock(mutex_);
      job_ = nullptr;
    }
    wait(workers_left_, [&] { return working_ == 0; });
    busy_ = false;
  }

 private:
  template <class Condition>
  std::unique_lock<std::mutex> wait(std::condition_variable& signal, Condition done) {
    spin_briefly(done);
    std::unique_lock lock(mutex_);
    signal.wait(lock, done);
    return lock;
  }

  // If threads or memory run out, those that exist take over the missing ones' shares.
  void grow(int wanted) noexcept {
    while (started_ < std::min(wanted, most_workers)) {
      std::optional<os::Thread> worker = os::start_thread(serving_, thread_stack);
      if (!worker) return;
      workers_[started_++] = *worker;
      workers_cpus_ = {};
    }
  }

  // Linux often wakes a worker on the caller's CPU, above all in a virtual machine, and takes
  // milliseconds to move it. Workers may use every other CPU that the caller may.
  void keep_workers_off_this_cpu() {
    const os::CpuSet others = without_current(usable_cpus());
    if (others == workers_cpus_ || others.none()) return;
    workers_cpus_ = others;
    for (int w = 0; w < started_; ++w) os::confine(workers_[w], others);
  }

  [[noreturn]] void serve() {
    for (Size seen = 0;;) {
      auto lock = wait(job_posted_, [&] { return posted_ != seen; });
      seen = posted_;
      Job* job = job_;
      if (!job || seats_taken_ == job->threads()) continue;
      int seat = seats_taken_++;
      ++working_;
      lock.unlock();
      job->work(seat);
      lock.lock();
      if (--working_ == 0) workers_left_.notify_one();
    }
  }

  std::atomic<bool> busy_{false};
  static constexpr int most_workers = 1023;
  os::Routine serving_{[](void* pool) { static_cast<Pool*>(pool)->serve(); }, this};
  os::Thread workers_[most_workers];
  int started_ = 0;
  os::CpuSet workers_cpus_;
  std::mutex mutex_;
  std::condition_variable job_posted_, workers_left_;
  Job* job_ = nullptr;
  int seats_taken_ = 0;
  std::atomic<Size> posted_{0};
  std::atomic<int> working_{0};
};

// Never destroyed: workers may outlive main(). A forked child has none of them, and a lock may have
// been held at the fork, so it builds a new pool over the old one.
Pool* const pool = [] {
  os::at_fork(nullptr, nullptr, [] {
    new (pool) Pool;
    forked = true;
  });
  return new Pool;
}();

bool has_borrowed_threads() { return borrowed.parallel_for && !forked; }

void run_on_borrowed_threads(Job& job) {
  auto run = [](std::int64_t first_seat, std::int64_t, void* context) {
    if (has_room_for_a_kernel()) static_cast<Job*>(context)->work(int(first_seat));
  };
  borrowed.parallel_for(0, job.threads(), 1, run, &job);
  job.work(0);  // one seat finishes whatever is left, so it is no loss if none could start
}

}  // namespace

BorrowedThreads borrow_threads(BorrowedThreads threads) { return std::exchange(borrowed, threads); }

bool set_single_threaded(bool single) { return std::exchange(single_threaded, single); }

bool is_inside_piece() { return seat_mark.get() != 0; }

int current_seat() { return int(std::max<std::intptr_t>(seat_mark.get() - 1, 0)); }

int threads_for(Size bytes) {
  Size worthwhile = bytes / settings.grain;
  if (worthwhile < 2 || is_inside_piece() || single_threaded) return 1;
  worthwhile = std::min<Size>(worthwhile, settings.threads);
  if (has_borrowed_threads()) worthwhile = std::min<Size>(worthwhile, borrowed.count);
  if (worthwhile < 2) return 1;
  // The count was chosen for the CPUs at the start, so it yields if some have been taken away.
  int cpus = int(usable_cpus().count());
  return int(0 < cpus && cpus < cpus_at_start ? std::min<Size>(worthwhile, cpus) : worthwhile);
}

void run_pieces(Size count, int threads, void (*run)(const void*, Size), const void* context) {
  std::optional<Job> job;
  if (threads > 1 && count > 1 && !is_inside_piece() && !single_threaded) {
    try {
      job.emplace(count, int(std::min<Size>(threads, count)), run, context);
    } catch (const std::bad_alloc&) {
      // An earlier phase may have written to the target, so the kernel must go on.
    }
  }
  if (!job) {
    for (Size piece = 0; piece < count; ++piece) {
      stop_if_interrupted();
      run(context, piece);
    }
    return;
  }
  has_borrowed_threads() ? run_on_borrowed_threads(*job) : pool->run(*job);
  job->rethrow();
}

void run_on_new_thread(void (*run)(const void*), const void* context) {
  // Another library would start a whole team for the new thread, and ours would compete with its.
  bool single = single_threaded || has_borrowed_threads();
  std::exception_ptr error;
  auto body = [&, stoppable = is_stoppable()] {
    single_threaded = single;
    set_stoppable(stoppable);
    try {
      run(context);
    } catch (...) {
      error = std::current_exception();
    }
  };
  os::Routine routine{[](void* function) { (*static_cast<decltype(body)*>(function))(); }, &body};
  std::optional<os::Thread> thread = os::start_thread(routine, thread_stack);
  if (!thread) throw std::bad_alloc();
  os::join_thread(*thread);
  if (error) std::rethrow_exception(error);
}

}  // namespace stridewise
