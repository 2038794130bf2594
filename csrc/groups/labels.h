// From labels to codes. A label's code is its rank among the distinct labels, or -1 if it is
// missing. All arrays are 1-D, and the codes are packed int32.
#pragma once

#include <optional>

#include "array.h"
#include "groups/arrow.h"

namespace stridewise {

using Code = std::int32_t;

// Each of these returns the number of distinct labels, and writes to the start of `examples` an
// entry that has each. `examples` is packed int32, and as long as the codes.

// NaN is missing, and so is the `missing` integer, which must be below all the others.
Size encode_numbers(const Array& codes, const Array& examples, const Array& labels,
                    std::optional<Size> missing);
// NumPy's strings of a fixed width, whose characters have 1 or 4 bytes.
Size encode_strings(const Array& codes, const Array& examples, const Array& labels,
                    bool is_unicode);
Size encode_arrow(const Array& codes, const Array& examples, const ArrowStrings& labels);

// Each value's bin, as in np.histogram. The sorted edges are int64 or uint64 beside values of the
// same dtype, and float64 beside float32 or float64.
void find_bins(const Array& codes, const Array& values, const Array& edges);

// cells = rows * width + columns, or -1 where either is negative. The cells are int32 or int64.
void combine_codes(const Array& cells, const Array& rows, const Array& columns, Size width);

inline Code* codes_in(const Array& array, Size count) {
  require(array.dtype == DType::int32 && array.ndim == 1 && array.shape[0] == count &&
              array.is_contiguous() && count <= INT32_MAX &&
              reinterpret_cast<std::uintptr_t>(array.data) % sizeof(Code) == 0,
          "need packed int32, one for each label");
  return reinterpret_cast<Code*>(array.data);
}

}  // namespace stridewise
