#include "statistics/terms.h"

#include <algorithm>

#include "reduce/convert.h"

namespace stridewise {
namespace {

template <class T>
constexpr int kind_of = is_complex<T> ? 2 : !std::is_integral_v<T>;

template <class From, class Term>
void pack(char* packed, const Rows& given, Size column_step) {
  const Rows rows = given;
  auto as_term = [](From x) { return number_as<Term>(x); };
  if (rows.width == 1 && rows.is_in_order()) {
    return convert_row<Term, From>(packed, size_of<Term>, rows.at(0), rows.step, rows.count,
                                   as_term);
  }
  if (rows.width == 1) {
    for (Size k = 0; k < rows.count; ++k) {
      store(packed + k * size_of<Term>, as_term(load<From>(rows.at(k))));
    }
    return;
  }
  Lookahead ahead(rows.width * size_of<From>);
  for (Size k = 0; k < rows.count; ++k, packed += rows.width * size_of<Term>) {
    if (k + ahead.rows < rows.known) prefetch_bytes(rows.at(k + ahead.rows), 0, ahead.bytes);
    convert_row<Term, From>(packed, size_of<Term>, rows.at(k), column_step, rows.width, as_term);
  }
}

template <class T>
void pack_swapped(char* packed, const Rows& rows, Size column_step) {
  constexpr Size part = is_complex<T> ? size_of<T> / 2 : size_of<T>;
  for (Size k = 0; k < rows.count; ++k) {
    for (Size j = 0; j < rows.width; ++j, packed += size_of<T>) {
      const char* element = rows.at(k) + j * column_step;
      for (Size at = 0; at < size_of<T>; at += part) {
        std::reverse_copy(element + at, element + at + part, packed + at);
      }
    }
  }
}

template <class Narrow, class Term>
void round_through(char* packed, Size count) {
  for (char* at = packed; at < packed + count * size_of<Term>; at += size_of<Term>) {
    store(at, number_as<Term>(number_as<Narrow>(load<Term>(at))));
  }
}

template <class T>
void multiply_each(char* products, const char* terms, const char* factors, Size count) {
  for (Size at = 0; at < count * size_of<T>; at += size_of<T>) {
    store(products + at, times(load<T>(factors + at), load<T>(terms + at)));
  }
}

}  // namespace

Reader::Reader(DType from, DType to, Size column_step, bool swapped)
    : column_step_(column_step), converts_(from != to) {
  with_term_type(to, [&](auto term) {
    using Term = decltype(term);
    term_size_ = size_of<Term>;
    multiply_ = multiply_each<Wrapping<Term>>;
    with_number_type(to, [&](auto narrow) {
      using Narrow = decltype(narrow);
      if constexpr (kind_of<Narrow> == kind_of<Term> && size_of<Narrow> < size_of<Term>) {
        narrow_ = round_through<Narrow, Term>;
      }
    });
    with_number_type(from, [&](auto element) {
      using From = decltype(element);
      element_size_ = size_of<From>;
      as_it_lies_ = std::is_same_v<From, Term> && !narrow_ && !swapped;
      if (swapped) pack_swapped_ = pack_swapped<From>;
      require(kind_of<From> <= kind_of<Term>, "statistics: this conversion loses a kind");
      if constexpr (kind_of<From> <= kind_of<Term>) pack_ = pack<From, Term>;
    });
  });
}

const char* Reader::read(const Rows& rows) {
  bool side_by_side = rows.step == rows.width * term_size_ && rows.is_in_order() &&
                      (rows.width == 1 || column_step_ == term_size_);
  if (as_it_lies_ && side_by_side) return rows.at(0);
  char* packed = reinterpret_cast<char*>(packed_.data());
  const Size count = rows.count * rows.width;
  if (pack_swapped_) {
    char* native = reinterpret_cast<char*>(spare_.data());
    pack_swapped_(native, rows, column_step_);
    pack_(packed, {native, 0, consecutive.data(), 1, 0, count}, element_size_);
  } else {
    pack_(packed, rows, column_step_);
  }
  if (converts_ && narrow_) narrow_(packed, count);
  return packed;
}

const char* Reader::wrapped(const char* terms, Size count) {
  if (!narrow_) return terms;
  char* copy = reinterpret_cast<char*>(spare_.data());
  std::memcpy(copy, terms, count * term_size_);
  narrow_(copy, count);
  return copy;
}

const char* Reader::read_times(const Rows& rows, const char* factors) {
  char* packed = reinterpret_cast<char*>(packed_.data());
  multiply_(packed, read(rows), factors, rows.count * rows.width);
  return packed;
}

}  // namespace stridewise
