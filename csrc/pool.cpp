#include "pool.h"

#include <pthread.h>
#include <sched.h>

#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

namespace stridewise {

namespace {

thread_local bool single_threaded = false;  // also inside a piece
thread_local int own_seat = 0;
thread_local BorrowedThreads borrowed{};
bool forked = false;  // then other libraries' threads are gone, though they do not know it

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
    single_threaded = true;
    own_seat = seat;
    std::fenv_t own_rounding;  // a borrowed thread must go back as it came
    if (seat != 0) {
      std::fegetenv(&own_rounding);
      std::fesetenv(&rounding_);
    }
    try {
      for (int t = 0; t < threads(); ++t) {
        Share& share = shares_[(seat + t) % threads()];
        for (Size piece; !failed_ && (piece = share.next++) < share.end;) run_(context_, piece);
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    if (seat != 0) std::fesetenv(&own_rounding);
    single_threaded = false;
    own_seat = 0;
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

  void grow(int wanted) noexcept {
    try {
      workers_.reserve(wanted);
      while (int(workers_.size()) < wanted) {
        workers_.emplace_back([this] { serve(); });
        avoided_cpu_ = -1;
      }
    } catch (const std::exception&) {
      // Out of threads or memory: those that exist take over the missing ones' shares.
    }
  }

  // Linux often wakes a worker on the caller's CPU, above all in a virtual machine, and takes
  // milliseconds to move it. Workers may use every other CPU that the caller may.
  void keep_workers_off_this_cpu() {
#ifdef __linux__
    int cpu = sched_getcpu();
    cpu_set_t allowed;
    if (cpu == avoided_cpu_ || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    if (CPU_COUNT(&allowed) < 2) return;
    avoided_cpu_ = cpu;
    CPU_CLR(cpu, &allowed);
    for (std::thread& worker : workers_) {
      pthread_setaffinity_np(worker.native_handle(), sizeof allowed, &allowed);
    }
#endif
  }

  void serve() {
    // Makes the C++ runtime allocate this thread's exception state now. It aborts if it first
    // needs it when memory has run out.
    [[maybe_unused]] volatile int unwinding = std::uncaught_exceptions();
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
  std::vector<std::thread> workers_;
  int avoided_cpu_ = -1;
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
  pthread_atfork(nullptr, nullptr, [] {
    new (pool) Pool;
    forked = true;
  });
  return new Pool;
}();

bool has_borrowed_threads() { return borrowed.parallel_for && !forked; }

void run_on_borrowed_threads(Job& job) {
  auto run = [](std::int64_t first_seat, std::int64_t, void* context) {
    static_cast<Job*>(context)->work(int(first_seat));
  };
  // Any one seat finishes the whole job if no other comes, so a failure to start loses nothing.
  if (borrowed.parallel_for(0, job.threads(), 1, run, &job) != 0) job.work(0);
}

}  // namespace

BorrowedThreads borrow_threads(BorrowedThreads threads) { return std::exchange(borrowed, threads); }

bool set_single_threaded(bool single) { return std::exchange(single_threaded, single); }

int current_seat() { return own_seat; }

int threads_for(Size bytes) {
  Size worthwhile = bytes / settings.grain;
  if (worthwhile < 2 || single_threaded) return 1;
  if (has_borrowed_threads()) worthwhile = std::min<Size>(worthwhile, borrowed.count);
  return int(std::min<Size>(worthwhile, settings.threads));
}

void run_pieces(Size count, int threads, void (*run)(const void*, Size), const void* context) {
  if (threads < 2 || count < 2 || single_threaded) {
    for (Size piece = 0; piece < count; ++piece) run(context, piece);
    return;
  }
  Job job(count, int(std::min<Size>(threads, count)), run, context);
  has_borrowed_threads() ? run_on_borrowed_threads(job) : pool->run(job);
  job.rethrow();
}

}  // namespace stridewise
