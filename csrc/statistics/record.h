// The fields of a call's records, and the results that follow from them.
#pragma once

#include <functional>
#include <vector>

#include "statistics/loops.h"

namespace stridewise {

// What a field reads.
enum class Input {
  nothing,
  terms,          // as the call's dtype makes them
  wrapped_terms,  // like terms, with a product of integers wrapped to that dtype
  wide_terms,     // terms straight from the operands, in double precision
  wide_weights,   // the weights, in double precision
};
constexpr int input_count = int(Input::wide_weights) + 1;

// Part of an output: `slots` rows of `width` elements. With one lane, each has a record of its own.
struct Patch {
  Size offset, slot_step, column_step;  // in elements
  Size slots, width;
};

// One element's share of a record.
struct Cell {
  const Records& table;
  Size record, lane;

  Size count() const { return table.count(table.data + record * table.step); }
};

// Calls body(cell, element's offset) for each element of a patch.
template <class Body>
inline void for_each_cell(const Records table, const Patch patch, Body body) {
  if (patch.width == 1) {
    const Records single{table.data, table.step, 1, table.count_bytes};
    for (Size slot = 0; slot < patch.slots; ++slot) {
      body(Cell{single, slot, 0}, patch.offset + slot * patch.slot_step);
    }
    return;
  }
  for (Size slot = 0, row = patch.offset; slot < patch.slots; ++slot, row += patch.slot_step) {
    for (Size j = 0; j < patch.width; ++j) {
      body(table.lanes > 1 ? Cell{table, slot, j} : Cell{table, slot * patch.width + j, 0},
           row + j * patch.column_step);
    }
  }
}

class RecordFormat {
 public:
  // Writes one output's patch.
  using Writer = std::function<void(const Records&, const Patch&)>;

  // If it `skips_nan`, each field passes over a NaN in its own input. That is for one lane of
  // floats, and only if all inputs have their NaNs in the same places.
  explicit RecordFormat(bool skips_nan) : skips_nan_(skips_nan) {}

  // Gives the record this field unless it has it. Returns a function from a Cell to its state.
  template <class F>
  auto keep(Input input, typename F::State start);
  void keep_count(Size bytes) { count_bytes_ = std::max(count_bytes_, bytes); }
  void add(Writer writer) { writers_.push_back(std::move(writer)); }

  bool reads(Input input) const { return reads_[int(input)]; }
  // Whether the records of two runs of entries can be merged.
  bool mergeable() const { return mergeable_; }
  // Whether the results would then depend on where the runs were cut.
  bool merge_rounds() const { return merge_rounds_; }
  // Whether a NaN would leave the whole record as it is.
  bool passes_nan() const { return skips_nan_ || (passes_nan_ && count_bytes_ == 0); }
  bool has_fields() const { return !parts_.empty(); }
  // Whether an entry costs clearly more to apply than to read.
  bool laborious() const { return bytes_ > 2 * size_of<double>; }

  Records laid_out(char* data, Size lanes) const {
    return {data, count_bytes_ + lanes * bytes_, lanes, count_bytes_};
  }
  void begin(const Records& table, Size count) const;
  void update(const Records& table, Arrivals arrivals, const char* const* inputs) const;
  void merge(const Records& table, const Records& later, Size count) const;
  void finish(const Records& table, const Patch& patch) const;

 private:
  struct Part {
    Input input;
    Size place;
    const char* kind;  // the same address for the same type of field
    bool needs_count;
    void (*update)(const Records&, Size place, Size count_bytes, const Arrivals&,
                   const char* terms);
    void (*merge)(const Records&, const Records& later, Size place, Size count);
    std::function<void(char* field, Size lanes)> begin;
  };
  Size place_of(Part part, Size bytes);

  std::vector<Part> parts_;
  std::vector<Writer> writers_;
  Size bytes_ = 0, count_bytes_ = 0;
  bool skips_nan_, mergeable_ = true, merge_rounds_ = false, passes_nan_ = true;
  bool reads_[input_count]{};
};

template <class F>
auto RecordFormat::keep(Input input, typename F::State start) {
  static char kind;
  Part part{input, bytes_, &kind, F::needs_count, stridewise::update<F, false>, nullptr, {}};
  if constexpr (std::is_floating_point_v<typename F::Term> && !F::passes_nan) {
    if (skips_nan_) part.update = stridewise::update<F, true>;
    if (skips_nan_ && input == Input::nothing) part.input = Input::wide_terms;
  }
  if constexpr (F::mergeable) part.merge = stridewise::merge<F>;
  part.begin = [start](char* field, Size lanes) {
    for (Size j = 0; j < lanes; ++j) store_state(field, lanes, j, start);
  };
  merge_rounds_ |= F::merge_rounds;
  passes_nan_ &= F::passes_nan;
  Size place = place_of(std::move(part), state_bytes<typename F::State>);
  return [place](const Cell& cell) {
    const char* field = cell.table.field(place) + cell.record * cell.table.step;
    return load_state<typename F::State>(field, cell.table.lanes, cell.lane);
  };
}

}  // namespace stridewise
