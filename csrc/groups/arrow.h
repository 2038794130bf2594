// A column of strings, read where it lies through Arrow's C stream interface. pandas, Polars and
// PyArrow all offer that, so we link to none of them.
#pragma once

#include <deque>

#include "groups/text.h"

namespace stridewise {

struct ArrowStream;

class ArrowStrings {
 public:
  // Takes all the chunks of the stream, which must hold strings or bytes.
  explicit ArrowStrings(ArrowStream& stream);

  Size size() const { return size_; }
  void read(Size first, Size count, Text* texts) const;

 private:
  // The layout is that of `ArrowArray` in Arrow's specification.
  struct Chunk {
    std::int64_t length, null_count, offset, buffer_count, child_count;
    const char** buffers;
    void *children, *dictionary;
    void (*release)(Chunk*);
    void* private_data;
  };
  struct OwnedChunk : Chunk {
    Size first = 0;  // its first entry in the column

    OwnedChunk() : Chunk{} {}
    OwnedChunk(const OwnedChunk&) = delete;
    ~OwnedChunk() {
      if (release) release(this);
    }
  };
  enum class Layout { offsets32, offsets64, views };

  void read_chunk(const Chunk& chunk, Size first, Size count, Text* texts) const;

  Layout layout_;
  std::deque<OwnedChunk> chunks_;
  Size size_ = 0;
};

}  // namespace stridewise
