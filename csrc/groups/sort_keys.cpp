#include "groups/sort_keys.h"

#include "interrupt.h"

namespace stridewise {

void KeyFormat::read(const char* data, Size step, Size count, SortKey* __restrict keys) const {
  stop_if_interrupted();
  with_real_type(dtype, [&, format = *this](auto type) {
    using T = decltype(type);
    if (step == size_of<T>) {  // a step that the compiler knows lets it vectorise
      prefetch_bytes(data, stream_lead, count * size_of<T>);
      for (Size k = 0; k < count; ++k) keys[k] = format.key_of(load<T>(data + k * size_of<T>));
    } else {
      for (Size k = 0; k < count; ++k) keys[k] = format.key_of(load<T>(data + k * step));
    }
  });
}

}  // namespace stridewise
