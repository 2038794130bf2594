#include "groups/arrow.h"

#include <string>

#include "interrupt.h"

namespace stridewise {

// The layouts of `ArrowSchema` and `ArrowArrayStream` in Arrow's specification.
struct ArrowSchema {
  const char *format, *name, *metadata;
  std::int64_t flags, child_count;
  void *children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowStream {
  int (*get_schema)(ArrowStream*, ArrowSchema*);
  int (*get_next)(ArrowStream*, void* chunk);
  const char* (*get_last_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* private_data;
};

namespace {

constexpr const char* damaged = "the Arrow column is damaged: a string lies outside its buffer";

// String k runs from offsets[k] to offsets[k + 1] in the data.
template <class Offset>
void read_by_offsets(const char* const* buffers, Size first, Size count, Size stop, Text* texts) {
  const char *offsets = buffers[1], *data = buffers[2];
  const Size bytes = load<Offset>(offsets + stop * size_of<Offset>);
  for (Size k = 0; k < count; ++k) {
    const char* at = offsets + (first + k) * size_of<Offset>;
    const Size begin = load<Offset>(at), end = load<Offset>(at + size_of<Offset>);
    require(0 <= begin && begin <= end && end <= bytes, damaged);
    prefetch(at, stream_lead), prefetch(data + begin, stream_lead);
    texts[k].point_at(data + begin, end - begin, data + bytes);
  }
}

struct View {
  static constexpr Size most_inside = 12;  // a string this short follows its length
  std::int32_t length, prefix, buffer, offset;
};

bool is_null(const char* validity, Size place) { return !(validity[place / 8] >> place % 8 & 1); }

}  // namespace

ArrowStrings::ArrowStrings(ArrowStream& stream) {
  ArrowSchema schema{};
  require(stream.release && stream.get_schema(&stream, &schema) == 0, "the Arrow stream failed");
  const std::string format = schema.format;
  schema.release(&schema);
  if (format == "u" || format == "z") {
    layout_ = Layout::offsets32;
  } else if (format == "U" || format == "Z") {
    layout_ = Layout::offsets64;
  } else {
    require(format == "vu" || format == "vz", "the Arrow stream holds no strings");
    layout_ = Layout::views;
  }
  while (true) {
    OwnedChunk& chunk = chunks_.emplace_back();
    chunk.first = size_;
    require(stream.get_next(&stream, static_cast<Chunk*>(&chunk)) == 0, "the Arrow stream failed");
    if (!chunk.release) break;  // the end of the stream
    size_ += chunk.length;
  }
  chunks_.pop_back();
}

void ArrowStrings::read(Size first, Size count, Text* texts) const {
  stop_if_interrupted();
  auto chunk = std::partition_point(chunks_.begin(), chunks_.end(), [&](const OwnedChunk& each) {
    return each.first + each.length <= first;
  });
  for (Size done = 0; done < count; ++chunk) {
    const Size start = first + done - chunk->first;
    const Size length = std::min(count - done, chunk->length - start);
    if (length > 0) read_chunk(*chunk, chunk->offset + start, length, texts + done);
    done += length;
  }
}

void ArrowStrings::read_chunk(const Chunk& chunk, Size first, Size count, Text* texts) const {
  const char* const* buffers = chunk.buffers;
  const char* validity = chunk.null_count ? buffers[0] : nullptr;
  const Size stop = chunk.offset + chunk.length;
  if (layout_ == Layout::offsets32) {
    read_by_offsets<std::int32_t>(buffers, first, count, stop, texts);
  } else if (layout_ == Layout::offsets64) {
    read_by_offsets<std::int64_t>(buffers, first, count, stop, texts);
  } else {
    // After the views come the buffers of the longer strings, and then one with their sizes.
    const char *views = buffers[1], *sizes = buffers[chunk.buffer_count - 1];
    for (Size k = 0; k < count; ++k) {
      const char* at = views + (first + k) * size_of<View>;
      const auto view = load<View>(at);
      if (std::uint32_t(view.length) <= View::most_inside) {
        texts[k].point_at(at + sizeof view.length, view.length, views + stop * size_of<View>);
      } else if (!validity || !is_null(validity, first + k)) {  // a null's view may be anything
        require(0 <= view.buffer && view.buffer < chunk.buffer_count - 3, damaged);
        const char* data = buffers[2 + view.buffer];
        const Size bytes = load<Size>(sizes + view.buffer * size_of<Size>);
        require(view.length > 0 && 0 <= view.offset && view.offset <= bytes - view.length, damaged);
        texts[k].point_at(data + view.offset, view.length, data + bytes);
      }
    }
  }
  for (Size k = 0; validity && k < count; ++k) {
    if (is_null(validity, first + k)) texts[k] = Text::missing();
  }
}

}  // namespace stridewise
