#include "convert.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

#include "numbers.h"
#include "plan.h"

namespace stridewise {
namespace {

enum Operand { to, from };

template <class To, class From>
void convert_packed(char* __restrict out, const char* __restrict in, Size length) {
  Size k = 0;
#ifdef __F16C__
  for (; std::is_same_v<To, Float16> && k + 8 <= length; k += 8) {
    store(out + k * 2, _mm256_cvtps_ph(load<__m256>(in + k * 4), _MM_FROUND_TO_NEAREST_INT));
  }
  for (; std::is_same_v<From, Float16> && k + 8 <= length; k += 8) {
    store(out + k * 4, _mm256_cvtph_ps(load<__m128i>(in + k * 2)));
  }
#endif
  for (; k < length; ++k) store(out + k * size_of<To>, To(load<From>(in + k * size_of<From>)));
}

template <class To, class From>
void convert_all(char* target, const char* source, const Axes& axes) {
  Runs runs(axes, size_of<To>);
  const Size out_step = runs.along.step[to], in_step = runs.along.step[from];
  runs.for_each(axes.count() * (size_of<To> + size_of<From>), [&](const Size* offset, Size length) {
    char* out = target + offset[to];
    const char* in = source + offset[from];
    if (out_step == size_of<To> && in_step == size_of<From>) {
      return convert_packed<To, From>(out, in, length);
    }
    for (Size k = 0; k < length; ++k) store(out + k * out_step, To(load<From>(in + k * in_step)));
  });
}

}  // namespace

void convert(const Array& target, const Array& source) {
  require(target.ndim == source.ndim, "convert: mismatch");
  Axes axes;
  for (int d = 0; d < target.ndim; ++d) {
    require(target.shape[d] == source.shape[d], "convert: shapes differ");
    axes.push_back({target.shape[d], {target.strides[d], source.strides[d]}});
  }
  if (axes.count() == 0) return;
  simplify(axes);
  bool narrows = source.dtype == DType::float32;
  require(narrows || target.dtype == DType::float32, "convert: one side must be float32");
  auto run = [&](auto half) {
    using Half = decltype(half);
    narrows ? convert_all<Half, float>(target.data, source.data, axes)
            : convert_all<float, Half>(target.data, source.data, axes);
  };
  DType other = narrows ? target.dtype : source.dtype;
  if (other == DType::float16) return run(Float16{});
  require(other == DType::bfloat16, "convert: one side must be of half precision");
  run(BFloat16{});
}

}  // namespace stridewise
