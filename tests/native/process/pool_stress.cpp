// Drives the pool from several threads at once, for ThreadSanitizer. See `make sanitize`.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "pool.h"

using namespace stridewise;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "pool: %s\n", what);
  std::exit(1);
}

void run_jobs(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    settings.threads = 1 + round % 7;
    int threads = threads_for(Size(1) << 30);
    std::vector<std::array<int, 3>> visits(1 + round % 300);
    PerThread<Size> totals(threads, 0);
    Size failing = round % 5 == 0 ? round % visits.size() : -1;
    try {
      parallel_each(visits.size(), threads, [&](Size piece) {
        if (piece == failing) throw std::out_of_range("on purpose");
        parallel_each(3, threads_for(Size(1) << 30), [&](Size part) { ++visits[piece][part]; });
        ++totals.local();
        if (piece % 16 == 0) std::this_thread::yield();
      });
      expect(failing < 0, "an exception was lost");
      for (auto parts : visits)
        expect(parts == std::array{1, 1, 1}, "a piece did not run exactly once");
    } catch (const std::out_of_range&) {
      expect(failing >= 0, "an exception came from another job");
    }
  }
}

int main() {
  run_jobs(2000);
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) callers.emplace_back(run_jobs, 2000);
  for (std::thread& caller : callers) caller.join();
  std::puts("pool: every job ran once");
}
