// The memory layout of what DLPack's capsules point to.
#pragma once

#include <cstdint>

namespace stridewise::dlpack {

constexpr std::uint8_t bfloat = 4, complex = 5;  // codes of types
constexpr std::int32_t cpu = 1;                  // a kind of device

struct Device {
  std::int32_t kind, id;
};

// Ordinary memory, or memory pinned for CUDA or ROCm.
inline bool is_host_memory(Device device) {
  return device.kind == cpu || device.kind == 3 || device.kind == 11;
}

struct Tensor {
  void* data;
  Device device;
  std::int32_t ndim;
  struct {
    std::uint8_t code, bits;
    std::uint16_t lanes;
  } type;
  std::int64_t* shape;
  std::int64_t* strides;  // in elements; null for C order
  std::uint64_t byte_offset;
};

struct Managed {
  Tensor tensor;
  void* context;
  void (*deleter)(Managed*);
};

// DLPack 1's capsule. In another major version, only the fields up to `deleter` lie as here.
struct Versioned {
  std::uint32_t major_version, minor_version;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

constexpr std::uint64_t read_only = 1;  // one of the flags

// What `__dlpack_c_exchange_api__` points to, as far as the one function that is used.
struct Exchange {
  std::uint32_t major_version, minor_version;
  void* earlier_version;
  void* unused_functions[3];
  // Fills in a description that is good until the object next changes. Returns 0 if it could.
  int (*describe)(void* object, Tensor* tensor);
};

}  // namespace stridewise::dlpack
