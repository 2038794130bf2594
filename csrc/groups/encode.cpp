// Integers within a short range are marked in a table. Any other labels are hashed: each thread
// lists the distinct labels of its own stretch, and one sort both merges the lists and ranks them.
#include "groups/labels.h"
#include "groups/radix_sort.h"

namespace stridewise {
namespace {

constexpr Size block = 256;

// Each kind of label has a reader, with a `Key` type, read(), is_missing(), and an order.

struct NumberReader {
  using Key = SortKey;
  const Array& labels;
  KeyFormat format;

  void read(Size first, Size count, Key* keys) const {
    format.read(labels.data + first * labels.strides[0], labels.strides[0], count, keys);
  }
  bool is_missing(Key key) const { return format.is_missing(key); }
  SortKey digit(Key key, Size) const { return key; }
  Size digit_count(Key) const { return 1; }
  bool less(Key a, Key b) const { return a < b; }
};

// Strings are ordered by code point, which for UTF-8 is the order of their bytes.
struct TextReader {
  using Key = Text;
  const Array* fixed;  // either NumPy's strings
  bool is_unicode;
  const ArrowStrings* arrow;  // or Arrow's

  void read(Size first, Size count, Key* keys) const {
    if (arrow) return arrow->read(first, count, keys);
    stop_if_interrupted();
    const Size step = fixed->strides[0], width = fixed->itemsize;
    const char* end = fixed->data + fixed->shape[0] * width;
    for (Size k = 0; k < count; ++k) {
      const char* at = fixed->data + (first + k) * step;
      keys[k].point_at(at, width, step == width ? end : at + width);
    }
  }
  bool is_missing(const Key& key) const { return key.length < 0; }
  SortKey digit(const Key& key, Size place) const {
    const std::uint64_t word = key.word(place);
    return is_unicode ? word << 32 | word >> 32 : __builtin_bswap64(word);
  }
  Size digit_count(const Key& key) const { return ceil_div(key.length, 8); }
  bool less(const Key& a, const Key& b) const {
    for (Size place = 0; 8 * place < std::min(a.length, b.length); ++place) {
      if (a.word(place) != b.word(place)) return digit(a, place) < digit(b, place);
    }
    return a.length < b.length;
  }
};

template <class Key>
struct Listed {
  Key key;
  Code id;     // where it stood in the lists before they were sorted
  Code entry;  // one that has this label
};

template <class Reader>
struct ByKey {
  using Item = Listed<typename Reader::Key>;
  const Reader& reader;

  SortKey digit(const Item& item, Size place) const { return reader.digit(item.key, place); }
  Size digit_count(const Item& item) const { return reader.digit_count(item.key); }
  bool less(const Item& a, const Item& b) const { return reader.less(a.key, b.key); }
};

// A hash table is at most a quarter full, since each collision is a mispredicted branch. Past its
// largest size, hashing costs more than it spares the sort, and labels are listed unhashed.
constexpr int first_table_bits = 10, most_table_bits = 22;

// Lists the labels of entries [first, end) from list[first] on, and gives each entry its label's
// id. Returns how many it listed.
template <class Reader, class Key = typename Reader::Key>
Size list_labels(const Reader reader, Size first, Size end, Code* table, int most_bits,
                 Listed<Key>* list, Code* codes) {
  int bits = 0;
  Size next = first;
  auto grow = [&](int new_bits) {
    bits = std::min(new_bits, most_bits);
    std::fill_n(table, Size(1) << bits, -1);
    for (Size id = first; id < next; ++id) {
      if (id + 16 < next) prefetch(table + (hash_of(list[id + 16].key) >> (64 - bits)));
      Size at = hash_of(list[id].key) >> (64 - bits);
      while (table[at] >= 0) at = (at + 1) & ((Size(1) << bits) - 1);
      table[at] = Code(id);
    }
  };
  grow(first_table_bits);

  Key keys[block];
  std::uint32_t homes[block];
  for (Size start = first; start < end; start += block) {
    const Size count = std::min(block, end - start);
    reader.read(start, count, keys);
    auto add = [&](Size k) {
      list[next] = {keys[k], Code(next), Code(start + k)};
      return Code(next++);
    };
    if (4 * (next - first) > Size(1) << bits && bits < most_bits) grow(bits + 2);
    if (4 * (next - first) > Size(1) << bits) {
      for (Size k = 0; k < count; ++k) codes[start + k] = reader.is_missing(keys[k]) ? -1 : add(k);
      continue;
    }

    const Size last = (Size(1) << bits) - 1;
    for (Size k = 0; k < count; ++k) homes[k] = std::uint32_t(hash_of(keys[k]) >> (64 - bits));
    // Most labels have been seen, and lie in their home slot. Those are found with no branch, so
    // that many loads overlap, and the others are put aside.
    Size others[block], other_count = 0;
    Code* own = codes + start;
    if (next == first) list[first].key = keys[0];  // so that an empty slot has a key to compare
    for (Size k = 0; k < count; ++k) own[k] = table[homes[k]];
    if (is_far((next - first) * size_of<Listed<Key>>)) {
      for (Size k = 0; k < count; ++k) prefetch(list, Size(own[k]) * size_of<Listed<Key>>);
    }
    for (Size k = 0; k < count; ++k) {
      others[other_count] = k;
      other_count += (own[k] < 0) | !(list[std::max<Size>(own[k], first)].key == keys[k]);
    }
    for (Size other = 0; other < other_count; ++other) {
      const Code id = table[(homes[others[other]] + 1) & last];
      prefetch(list, Size(id) * size_of<Listed<Key>>);
    }
    for (Size other = 0; other < other_count; ++other) {
      const Size k = others[other];
      Code id = -1;
      if (!reader.is_missing(keys[k])) {
        Size at = homes[k];
        while ((id = table[at]) >= 0 && !(list[id].key == keys[k])) at = (at + 1) & last;
        if (id < 0) id = table[at] = add(k);
      }
      own[k] = id;
    }
  }
  return next - first;
}

// codes = ranks[codes], where ranks[-1] is -1.
void renumber(Code* codes, Size count, const Code* ranks) {
  parallel_ranges(count, threads_for(count * 2 * size_of<Code>), [=](Size begin, Size end) {
    stop_if_interrupted();
    for (Size e = begin; e < end; ++e) codes[e] = ranks[codes[e]];
  });
}

template <class Reader>
Size encode_by_hashing(const Reader& reader, Size count, Code* codes, Code* examples) {
  using Item = Listed<typename Reader::Key>;
  const int parts = threads_for(count * size_of<Item>);
  const Size length = ceil_div(count, parts);
  const int bits = std::clamp(bits_for(4 * length), first_table_bits, most_table_bits);
  // These have room for the worst case. The pages that are never touched cost nothing.
  Scratch<Code> tables(Size(parts) << bits), ranks(count + 1);
  Scratch<Item> lists(count);
  Item* list = lists.data();
  std::vector<Size> lengths(parts);
  parallel_each(parts, parts, [&](Size part) {
    lengths[part] = list_labels(reader, part * length, std::min(count, (part + 1) * length),
                                tables.data() + (part << bits), bits, list, codes);
  });

  Size listed = lengths[0];
  for (Size part = 1; part < parts; listed += lengths[part++]) {
    if (lengths[part])
      std::memmove(list + listed, list + part * length, lengths[part] * sizeof *list);
  }
  Scratch<Item> spare(listed);
  radix_sort(list, spare.data(), listed, ByKey<Reader>{reader}, threads_for(listed * 256));

  Code* rank_of = ranks.data() + 1;
  rank_of[-1] = -1;
  Size distinct = 0;
  for (Size k = 0; k < listed; ++k) {
    if (k % block == 0) stop_if_interrupted();
    if (k + 32 < listed) prefetch(rank_of + list[k + 32].id);
    examples[distinct] = list[k].entry;
    distinct += k == 0 || !(list[k].key == list[k - 1].key);
    rank_of[list[k].id] = Code(distinct - 1);
  }
  renumber(codes, count, rank_of);
  return distinct;
}

// Calls body(first entry, keys, count) on blocks of the labels, until it returns false.
template <class Body>
void for_each_key_block(const NumberReader& reader, Size count, int threads, const Body& body) {
  parallel_ranges(count, threads, [&](Size begin, Size end) {
    SortKey keys[block];
    for (Size first = begin; first < end; first += block) {
      const Size length = std::min(block, end - first);
      reader.read(first, length, keys);
      if (!body(first, keys, length)) return;
    }
  });
}

struct alignas(cache_line) KeyRange {
  SortKey low = missing_key, high = 0;

  bool is_within(Size width) const { return high < low || high - low < SortKey(width); }
};

// The range of the keys that are present, or a part of it that is already wider than `width`.
KeyRange range_of(const NumberReader& reader, Size count, int threads, Size width) {
  PerThread<KeyRange> ranges(threads);
  for_each_key_block(reader, count, threads, [&](Size, const SortKey* keys, Size length) {
    KeyRange range = ranges.local();
    const SortKey missing = reader.format.has_missing ? missing_key : 0;
    // Most blocks lie within the range so far, and this test of that vectorises well.
    SortKey outside = range.high < range.low;
    for (Size k = 0; k < length; ++k) outside |= keys[k] - range.low > range.high - range.low;
    for (Size k = 0; outside && k < length; ++k) {
      range.low = std::min(range.low, keys[k]);
      range.high = std::max(range.high, keys[k] == missing ? 0 : keys[k]);
    }
    return (ranges.local() = range).is_within(width);
  });
  KeyRange whole;
  ranges.for_each([&](const KeyRange& range) {
    whole = {std::min(whole.low, range.low), std::max(whole.high, range.high)};
  });
  return whole;
}

Size encode_by_table(const NumberReader& reader, Size count, int threads, const KeyRange& range,
                     Code* codes, Code* examples) {
  const Size width = range.high < range.low ? 0 : range.high - range.low + 1;
  Scratch<Code> space(width + 1);
  Code* table = space.data() + 1;  // an entry for each label in the range, and then its rank
  table[-1] = 0;
  std::fill_n(table, width, -1);
  for_each_key_block(reader, count, threads, [=](Size first, const SortKey* keys, Size length) {
    Code* own = codes + first;
    for (Size k = 0; k < length; ++k) {
      const SortKey offset = keys[k] - range.low;
      own[k] = offset < SortKey(width) ? Code(offset) : -1;
    }
    // Any thread's entry will do. Writing only once keeps the table in every core's cache.
    for (Size k = 0; k < length; ++k) {
      if (__atomic_load_n(table + own[k], __ATOMIC_RELAXED) < 0)
        __atomic_store_n(table + own[k], Code(first + k), __ATOMIC_RELAXED);
    }
    return true;
  });

  Size distinct = 0;
  for (Size offset = 0; offset < width; ++offset) {
    examples[distinct] = table[offset];
    const bool occurs = table[offset] >= 0;
    table[offset] = Code(distinct);
    distinct += occurs;
  }
  table[-1] = -1;
  if (distinct < width) renumber(codes, count, table);
  return distinct;
}

}  // namespace

Size encode_numbers(const Array& codes, const Array& examples, const Array& labels,
                    std::optional<Size> missing) {
  require(labels.ndim == 1, "labels must be 1-D");
  const Size count = labels.shape[0];
  Code *to = codes_in(codes, count), *entries = codes_in(examples, count);
  const NumberReader reader{labels, KeyFormat(labels.dtype, missing)};
  const int threads = threads_for(count * (labels.itemsize + size_of<Code>));
  const KeyRange range = range_of(reader, count, threads, count);
  if (range.is_within(count)) return encode_by_table(reader, count, threads, range, to, entries);
  return encode_by_hashing(reader, count, to, entries);
}

Size encode_strings(const Array& codes, const Array& examples, const Array& labels,
                    bool is_unicode) {
  require(labels.ndim == 1, "labels must be 1-D");
  const Size count = labels.shape[0];
  return encode_by_hashing(TextReader{&labels, is_unicode, nullptr}, count, codes_in(codes, count),
                           codes_in(examples, count));
}

Size encode_arrow(const Array& codes, const Array& examples, const ArrowStrings& labels) {
  const Size count = labels.size();
  return encode_by_hashing(TextReader{nullptr, false, &labels}, count, codes_in(codes, count),
                           codes_in(examples, count));
}

}  // namespace stridewise
