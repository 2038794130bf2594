// All that differs between Linux, macOS and Windows. No other file includes a system's headers.
#pragma once

#include <bitset>
#include <optional>

#include "array.h"

namespace stridewise::os {

// Memory.

Size page_size();
// Whole pages that start on a multiple of `alignment` where the system has huge pages, or null.
char* map_pages(Size bytes, Size alignment);
void unmap_pages(char* start, Size bytes);
// The system may then take the pages back if it runs short. Writing to one keeps it.
void mark_pages_idle(char* start, Size bytes);
void prefer_huge_pages(char* start, Size bytes);
// The size of the first core's cache of this level, or 0 if it is not known.
Size cache_bytes(int level);

// Threads.

using Thread = std::uintptr_t;

// What a new thread does. It must last until the thread has begun.
struct Routine {
  void (*run)(void* context);
  void* context;
};

// Empty if the system allows no more threads.
std::optional<Thread> start_thread(Routine& routine, Size stack_bytes);
void join_thread(Thread thread);
// Of the calling thread, or 0 if it is not known.
std::uintptr_t lowest_address_of_stack();

// A number that each thread has its own copy of, 0 at first. Unlike a thread_local, it is not
// allocated by malloc, which a worker must not call.
class ThreadLocal {
 public:
  ThreadLocal();
  std::intptr_t get() const;
  // Returns whether there was room for it.
  bool set(std::intptr_t value) const;

 private:
  std::uintptr_t key_;
};

// Any of these may be null. Windows has no fork, and so never calls them.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// CPUs. Only Linux says which a thread may use; elsewhere the set is empty.

using CpuSet = std::bitset<1024>;

CpuSet allowed_cpus();
// -1 if it is not known.
int current_cpu();
void confine(Thread thread, const CpuSet& cpus);
// A function of any library that is loaded already, or null.
void* find_function(const char* name);

// Ctrl-C.

// Has `handler` called in place of the program's own, perhaps on another thread. If the program has
// none, it does nothing and returns false.
bool intercept_interrupts(void (*handler)());
void stop_intercepting_interrupts();
// Calls the program's own handler.
void pass_interrupt_on();

}  // namespace stridewise::os
