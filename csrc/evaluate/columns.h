// The loops that move or combine columns. All but `load_rows` work on values that are packed.
#pragma once

#include <algorithm>

#include "evaluate/evaluate.h"
#include "evaluate/pointwise.h"

namespace stridewise {

template <class T>
constexpr Size lanes = vector_bytes / size_of<T>;

// Calls body(length), with the length as a constant if it is a usual one that is too short for a
// loop to pay.
template <class Body>
STRIDEWISE_INLINE void with_length(Size length, Body body) {
  if (length == 1) return body(std::integral_constant<Size, 1>{});
  if (length == 4) return body(std::integral_constant<Size, 4>{});
  if (length == 8) return body(std::integral_constant<Size, 8>{});
  if (length == 16) return body(std::integral_constant<Size, 16>{});
  body(length);
}

// As memcpy, whose call would cost as much as a short row does.
template <class T, class Length>
STRIDEWISE_INLINE void copy_elements(T* to, const void* from, Length length) {
  const char* bytes = static_cast<const char*>(from);
  Size k = 0;
  for (; k + 2 * lanes<T> <= length; k += 2 * lanes<T>) {
    auto first = load<Vector<T>>(bytes + k * size_of<T>);
    auto second = load<Vector<T>>(bytes + (k + lanes<T>)*size_of<T>);
    store(to + k, first);
    store(to + k + lanes<T>, second);
    asm volatile("");  // or the compiler makes a call of this loop
  }
  if constexpr (std::is_class_v<Length>) {
    std::memcpy(to + k, bytes + k * size_of<T>, (length - k) * size_of<T>);
  } else {
    for (; k < length; ++k) {
      to[k] = load<T>(bytes + k * size_of<T>);
      asm volatile("");
    }
  }
}

// Calls body(T{}) for a dtype that a program can read and write.
template <class Body>
void with_stored_type(DType dtype, Body body) {
  if (dtype == DType::float32) return body(float{});
  if (dtype == DType::float64) return body(double{});
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  require(dtype == DType::uint8, "evaluate: a table must hold floats or bools");
  body(std::uint8_t{});
}

// The first `known` of the rows' numbers may be read, to prefetch those of the next tile.
template <class T>
void load_rows(T* out, const Array& table, const Size* rows, Size count, Size known) {
  const Size width = table.shape[1], step = table.strides[0];
  const char* data = table.data;
  with_stored_type(table.dtype, [&](auto zero) {
    using Stored = decltype(zero);
    if constexpr (std::is_same_v<Stored, T>) {
      with_length(width, [=](auto length) {
        const Size bytes = std::min<Size>(length * size_of<T>, most_row_bytes_prefetched);
        for (Size k = 0; k < count; ++k) {
          if (bytes >= cache_line && k + count < known)
            prefetch_bytes(data, rows[k + count] * step, bytes);
          copy_elements(out + k * length, data + rows[k] * step, length);
        }
      });
    } else {
      for (Size k = 0; k < count; ++k) {
        const char* row = data + rows[k] * step;
        for (Size j = 0; j < width; ++j) {
          out[k * width + j] = T(Accumulator<Stored>(load<Stored>(row + j * size_of<Stored>)));
        }
      }
    }
  });
}

template <class T>
void store_elements(char* to, DType dtype, const T* values, Size count) {
  with_stored_type(dtype, [=](auto zero) {
    using Stored = decltype(zero);
    for (Size k = 0; k < count; ++k) {
      if constexpr (std::is_integral_v<Stored>) {
        store(to + k, Stored(values[k] != 0));
      } else {
        store(to + k * size_of<Stored>, Stored(Accumulator<Stored>(values[k])));
      }
    }
  });
}

template <class T>
void copy_blocks(T* to, Size to_step, const T* from, Size from_step, Size blocks, Size size) {
  with_length(size, [=](auto length) {
    for (Size k = 0; k < blocks; ++k) copy_elements(to + k * to_step, from + k * from_step, length);
  });
}

template <class T>
void broadcast_blocks(T* __restrict out, const T* in, Size blocks, Size times, Size size) {
  if (size > 1) {
    for (Size k = 0; k < blocks; ++k) {
      copy_blocks(out + k * times * size, size, in + k * size, 0, times, size);
    }
    return;
  }
  with_length(times, [=](auto length) {
    for (Size k = 0; k < blocks; ++k) {
      const Vector<T> same = in[k] - Vector<T>{};  // adding would lose the sign of a zero
      Size j = 0;
      for (; j + lanes<T> <= length; j += lanes<T>) store(out + k * length + j, same);
      for (; j < length; ++j) out[k * length + j] = in[k];
    }
  });
}

template <class T>
void sum_blocks(T* __restrict out, const T* in, Size blocks, Size times, Size size) {
  if (size > 1) {
    std::fill_n(out, blocks * size, T(0));
    for (Size k = 0; k < blocks; ++k, out += size) {
      for (Size n = 0; n < times; ++n, in += size) {
        for (Size j = 0; j < size; ++j) out[j] += in[j];
      }
    }
    return;
  }
  with_length(times, [=](auto length) {
    using Short = Vector<T, 16>;
    constexpr Size step = 16 / size_of<T>;
    for (Size k = 0; k < blocks; ++k) {
      const T* terms = in + k * length;
      Short even{}, odd{};
      Size j = 0;
      for (; j + 2 * step <= length; j += 2 * step) {
        even += load<Short>(terms + j);
        odd += load<Short>(terms + j + step);
      }
      even += odd;
      T total = even[0] + even[1];
      if constexpr (step == 4) total += even[2] + even[3];
      for (; j < length; ++j) total += terms[j];
      out[k] = total;
    }
  });
}

// Calls body(first column, V{}, count) for runs of `count` vectors or scalars V, which together
// cover a row. A run is short enough to be held in registers.
template <class T, class Body>
STRIDEWISE_INLINE void for_each_run(Size width, Body body) {
  Size j = 0;
  for (; j + 8 * lanes<T> <= width; j += 8 * lanes<T>)
    body(j, Vector<T>{}, std::integral_constant<int, 8>{});
  for (; j + 2 * lanes<T> <= width; j += 2 * lanes<T>)
    body(j, Vector<T>{}, std::integral_constant<int, 2>{});
  for (; j + 16 / size_of<T> <= width; j += 16 / size_of<T>)
    body(j, Vector<T, 16>{}, std::integral_constant<int, 1>{});
  for (; j < width; ++j) body(j, T{}, std::integral_constant<int, 1>{});
}

// V is T or a vector of them. The loop over a vector's lanes compiles to one instruction.
template <class V, class T>
STRIDEWISE_INLINE void add_product(V& sum, T factor, V terms) {
  if constexpr (std::is_same_v<V, T>) {
    sum = functions::multiply_add(factor, terms, sum);
  } else {
    V result{};
    for (Size k = 0; k < size_of<V> / size_of<T>; ++k)
      result[k] = functions::multiply_add(factor, terms[k], sum[k]);
    sum = result;
  }
}

// `matrix` is packed, with `depth` rows of `width`.
template <class T>
void multiply_rows(T* out, const T* in, const char* matrix, Size rows, Size depth, Size width) {
  for_each_run<T>(width, [=](Size j, auto zero, auto length) {
    constexpr int count = length;
    using V = decltype(zero);
    for (Size row = 0; row < rows; ++row) {
      V sums[count] = {};
      for (Size k = 0; k < depth; ++k) {
        const char* weights = matrix + (k * width + j) * size_of<T>;
        const T factor = in[row * depth + k];
#pragma GCC unroll 8
        for (int n = 0; n < count; ++n)
          add_product(sums[n], factor, load<V>(weights + n * size_of<V>));
      }
#pragma GCC unroll 8
      for (int n = 0; n < count; ++n)
        store(reinterpret_cast<char*>(out + row * width + j) + n * size_of<V>, sums[n]);
    }
  });
}

// Combines the rows with the target's one row, in order.
template <Sink sink, class T>
STRIDEWISE_INLINE void reduce_rows(char* target, const T* in, Size rows, Size width) {
  for_each_run<T>(width, [=](Size j, auto zero, auto length) {
    constexpr int count = length;
    using V = decltype(zero);
    V held[count];
    char* at = target + j * size_of<T>;
#pragma GCC unroll 8
    for (int n = 0; n < count; ++n) held[n] = load<V>(at + n * size_of<V>);
    for (Size row = 0; row < rows; ++row) {
      const char* terms = reinterpret_cast<const char*>(in + row * width + j);
#pragma GCC unroll 8
      for (int n = 0; n < count; ++n) {
        const V x = load<V>(terms + n * size_of<V>);
        held[n] = sink == Sink::sum   ? held[n] + x
                  : sink == Sink::max ? larger(held[n], x)
                                      : smaller(held[n], x);
      }
    }
#pragma GCC unroll 8
    for (int n = 0; n < count; ++n) store(at + n * size_of<V>, held[n]);
  });
}

}  // namespace stridewise
