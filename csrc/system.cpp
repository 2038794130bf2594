#include "system.h"

#include <signal.h>

#include <cstdio>
#include <exception>
#include <vector>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace stridewise::os {

static void (*interrupt_handler)();

#ifdef _WIN32

Size page_size() { return 4096; }

char* map_pages(Size bytes, Size) {
  return static_cast<char*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(char* start, Size) { VirtualFree(start, 0, MEM_RELEASE); }

void mark_pages_idle(char* start, Size bytes) {
  VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE);
}

Size cache_bytes(int level) {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  using Part = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  std::vector<Part> parts(bytes / sizeof(Part));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 0;
  for (const Part& part : parts) {
    if (part.Relationship == RelationCache && part.Cache.Level == level) return part.Cache.Size;
  }
  return 0;
}

static unsigned __stdcall begin_thread(void* routine) {
  auto [run, context] = *static_cast<Routine*>(routine);
  run(context);
  return 0;
}

std::optional<Thread> start_thread(Routine& routine, Size stack_bytes) {
  Thread thread = _beginthreadex(nullptr, unsigned(stack_bytes), begin_thread, &routine,
                                 STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  return thread ? std::optional(thread) : std::nullopt;
}

void join_thread(Thread thread) {
  WaitForSingleObject(HANDLE(thread), INFINITE);
  CloseHandle(HANDLE(thread));
}

std::uintptr_t lowest_address_of_stack() {
  ULONG_PTR lowest, highest;
  GetCurrentThreadStackLimits(&lowest, &highest);
  return lowest;
}

ThreadLocal::ThreadLocal() : key_(TlsAlloc()) {
  if (key_ == TLS_OUT_OF_INDEXES) std::terminate();
}

std::intptr_t ThreadLocal::get() const { return std::intptr_t(TlsGetValue(DWORD(key_))); }

bool ThreadLocal::set(std::intptr_t value) const { return TlsSetValue(DWORD(key_), LPVOID(value)); }

void at_fork(void (*)(), void (*)(), void (*)()) {}

// The console calls its newest handler first. The C library's, which raises SIGINT, is older.
static BOOL WINAPI on_console_event(DWORD event) {
  if (event == CTRL_C_EVENT) interrupt_handler();
  return event == CTRL_C_EVENT;
}

bool intercept_interrupts(void (*handler)()) {
  const auto own = signal(SIGINT, SIG_GET);
  if (own == SIG_DFL || own == SIG_IGN) return false;
  interrupt_handler = handler;
  return SetConsoleCtrlHandler(on_console_event, TRUE);
}

void stop_intercepting_interrupts() { SetConsoleCtrlHandler(on_console_event, FALSE); }

void pass_interrupt_on() { raise(SIGINT); }

#else  // Linux and macOS

Size page_size() { return sysconf(_SC_PAGESIZE); }

char* map_pages(Size bytes, Size alignment) {
  void* mapped =
      mmap(nullptr, bytes + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  char* first = static_cast<char*>(mapped);
  Size lead = -reinterpret_cast<std::uintptr_t>(first) % alignment;
  if (lead != 0) munmap(first, lead);
  munmap(first + lead + bytes, alignment - lead);
  return first + lead;
}

void unmap_pages(char* start, Size bytes) { munmap(start, bytes); }

void mark_pages_idle(char* start, Size bytes) { madvise(start, bytes, MADV_FREE); }

static void* begin_thread(void* routine) {
  auto [run, context] = *static_cast<Routine*>(routine);
  run(context);
  return nullptr;
}

std::optional<Thread> start_thread(Routine& routine, Size stack_bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, begin_thread, &routine);
  pthread_attr_destroy(&attributes);
  return error == 0 ? std::optional(Thread(thread)) : std::nullopt;
}

void join_thread(Thread thread) { pthread_join(pthread_t(thread), nullptr); }

ThreadLocal::ThreadLocal() {
  pthread_key_t key;
  if (pthread_key_create(&key, nullptr) != 0) std::terminate();
  key_ = key;
}

std::intptr_t ThreadLocal::get() const { return std::intptr_t(pthread_getspecific(key_)); }

bool ThreadLocal::set(std::intptr_t value) const {
  return pthread_setspecific(key_, reinterpret_cast<void*>(value)) == 0;
}

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

static struct sigaction programs_own;

bool intercept_interrupts(void (*handler)()) {
  sigaction(SIGINT, nullptr, &programs_own);
  if (programs_own.sa_flags & SA_SIGINFO || programs_own.sa_handler == SIG_DFL ||
      programs_own.sa_handler == SIG_IGN) {
    return false;
  }
  interrupt_handler = handler;
  struct sigaction ours = programs_own;
  ours.sa_handler = [](int) { interrupt_handler(); };
  return sigaction(SIGINT, &ours, nullptr) == 0;
}

void stop_intercepting_interrupts() { sigaction(SIGINT, &programs_own, nullptr); }

void pass_interrupt_on() { programs_own.sa_handler(SIGINT); }

#endif

#ifdef __APPLE__

Size cache_bytes(int level) {
  Size bytes = 0;
  std::size_t length = sizeof bytes;
  sysctlbyname(level == 2 ? "hw.l2cachesize" : "hw.l3cachesize", &bytes, &length, nullptr, 0);
  return bytes;
}

std::uintptr_t lowest_address_of_stack() {
  pthread_t self = pthread_self();
  return std::uintptr_t(pthread_get_stackaddr_np(self)) - pthread_get_stacksize_np(self);
}

#endif

#ifdef __linux__

void prefer_huge_pages(char* start, Size bytes) {
  static const Size page = page_size();
  Size into_page = reinterpret_cast<std::uintptr_t>(start) % page;
  madvise(start - into_page, bytes + into_page, MADV_HUGEPAGE);
}

// The number that starts one of the files that describe a cache, or 0.
static Size read_number(int cache, const char* name) {
  char path[80];
  std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", cache, name);
  std::FILE* file = std::fopen(path, "re");
  if (!file) return 0;
  int number = 0;
  bool found = std::fscanf(file, "%9d", &number) == 1;
  std::fclose(file);
  return found ? number : 0;
}

// sysconf is not asked: it gives nothing on Arm, and the sum over a socket's caches on AMD.
Size cache_bytes(int level) {
  for (int cache = 0; Size found = read_number(cache, "level"); ++cache) {
    if (found == level) return read_number(cache, "size") << 10;
  }
  return 0;
}

std::uintptr_t lowest_address_of_stack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* lowest;
  std::size_t size;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return std::uintptr_t(lowest);
}

// Each is an array of words with a bit for each CPU.
static_assert(sizeof(CpuSet) == sizeof(cpu_set_t));

CpuSet allowed_cpus() {
  CpuSet cpus;
  sched_getaffinity(0, sizeof cpus, reinterpret_cast<cpu_set_t*>(&cpus));
  return cpus;
}

int current_cpu() { return sched_getcpu(); }

void confine(Thread thread, const CpuSet& cpus) {
  pthread_setaffinity_np(pthread_t(thread), sizeof cpus, reinterpret_cast<const cpu_set_t*>(&cpus));
}

void* find_function(const char* name) { return dlsym(RTLD_DEFAULT, name); }

#else  // macOS and Windows

void prefer_huge_pages(char*, Size) {}
CpuSet allowed_cpus() { return {}; }
int current_cpu() { return -1; }
void confine(Thread, const CpuSet&) {}
void* find_function(const char*) { return nullptr; }

#endif

}  // namespace stridewise::os
