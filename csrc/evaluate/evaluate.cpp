#include "evaluate/evaluate.h"

#include "evaluate/columns.h"
#include "index.h"
#include "pool.h"

namespace stridewise {
namespace {

constexpr int first_pointwise = int(Opcode::first_pointwise);
// A tile's values must leave room in the innermost cache for the rows that stream through it.
constexpr Size tile_bytes = 16 << 10;
// The indices are read and checked for this many rows at a time.
constexpr Size block_rows = 512;
// Shorter gathered rows cost less to pack than to take through a loop one by one.
constexpr Size least_row_bytes_in_place = 2 * cache_line;

// The Python layer builds the programs. This only keeps a mistake there inside the buffers.
void check_instruction(const Program& program, std::size_t number) {
  const auto& [opcode, width, operands, sizes, scalar] = program.instructions[number];
  auto expect = [](bool holds) { require(holds, "evaluate: a malformed instruction"); };
  std::vector<Size> widths;
  for (int operand : operands) {
    expect(std::size_t(operand) < number);
    widths.push_back(program.instructions[operand].width);
  }
  auto has = [&, &sizes = sizes](std::size_t operand_count, std::size_t size_count) {
    expect(widths.size() == operand_count && sizes.size() == size_count);
  };
  auto table = [&](Size input) -> const Array& {
    expect(std::size_t(input) < program.inputs.size());
    return program.inputs[input].table;
  };
  expect(0 < width && width < 1 << 30);
  for (Size size : sizes) expect(0 <= size && size < 1 << 30);
  switch (Opcode(opcode)) {
    case Opcode::load: {
      has(0, 1);
      expect(table(sizes[0]).shape[1] == width);
      const auto& [values, index] = program.inputs[sizes[0]];
      return expect((index ? index : values).shape[0] == program.rows);
    }
    case Opcode::constant:
      return has(0, 0);
    case Opcode::broadcast:
      has(1, 2);
      return expect(sizes[1] && widths[0] % sizes[1] == 0 && width == widths[0] * sizes[0]);
    case Opcode::sum:
      has(1, 2);
      return expect(sizes[1] && width % sizes[1] == 0 && widths[0] == width * sizes[0]);
    case Opcode::slice:
      has(1, 3);
      expect(sizes[2] && width % sizes[2] == 0 && sizes[1] + sizes[2] <= sizes[0]);
      return expect(widths[0] == width / sizes[2] * sizes[0]);
    case Opcode::join:
      has(2, 2);
      expect(sizes[0] && widths[0] % sizes[0] == 0 && width == widths[0] + widths[1]);
      return expect(widths[1] == widths[0] / sizes[0] * sizes[1]);
    case Opcode::matmul: {
      has(1, 1);
      const Array& matrix = table(sizes[0]);
      expect(matrix.dtype == program.dtype && matrix.is_contiguous());
      return expect(matrix.shape[0] == widths[0] && matrix.shape[1] == width);
    }
    default:
      expect(std::size_t(opcode) - first_pointwise < std::size(pointwise<float>));
      has(pointwise<float>[opcode - first_pointwise].operands, 0);
      for (Size each : widths) expect(each == width);
  }
}

void check_program(const Program& program) {
  const Array &target = program.target, &offsets = program.offsets;
  require(program.dtype == DType::float32 || program.dtype == DType::float64,
          "evaluate: a program computes in floats");
  require(std::size_t(program.sink) <= std::size_t(Sink::min), "evaluate: unknown sink");
  for (const auto& [table, index] : program.inputs) {
    require(table.ndim == 2 && (table.shape[1] == 1 || table.strides[1] == table.itemsize),
            "evaluate: a table's rows must be packed");
    with_stored_type(table.dtype, [](auto) {});
    if (index) indices_of(index, table.shape[0]);
  }
  for (std::size_t k = 0; k < program.instructions.size(); ++k) check_instruction(program, k);
  require(!program.instructions.empty() && target.ndim == 2 && target.is_contiguous() &&
              target.shape[1] == program.instructions.back().width,
          "evaluate: the target's shape");
  with_stored_type(target.dtype, [](auto) {});
  if (program.sink == Sink::write)
    return require(target.shape[0] == program.rows, "evaluate: the target's shape");
  require(target.dtype == program.dtype && offsets && offsets.dtype == DType::int64 &&
              offsets.ndim == 1 && offsets.shape[0] == target.shape[0] + 1 && program.rows >= 0,
          "evaluate: a reduction's target and offsets");
}

// Whether a load's rows can be read where they lie in their table, which spares copying them.
bool stays_in_table(const Program& program, std::size_t number, Size element_bytes) {
  const auto& instructions = program.instructions;
  if (Opcode(instructions[number].opcode) != Opcode::load) return false;
  const auto& [table, index] = program.inputs[instructions[number].sizes[0]];
  const Size row_bytes = table.shape[1] * element_bytes;
  const auto address_bits = reinterpret_cast<std::uintptr_t>(table.data) | table.strides[0];
  if (table.dtype != program.dtype || address_bits % element_bytes != 0) return false;
  if (!index) return table.strides[0] == row_bytes;
  auto needs_it_packed = [=](const Instruction& user) {
    return user.opcode < first_pointwise &&
           std::count(user.operands.begin(), user.operands.end(), int(number));
  };
  return row_bytes >= least_row_bytes_in_place && number + 1 < instructions.size() &&
         std::none_of(instructions.begin(), instructions.end(), needs_it_packed);
}

// Where in a thread's scratch space each instruction's values lie.
struct Layout {
  std::vector<bool> is_in_table;
  std::vector<bool> is_invariant;  // the same for every row, and so computed once
  std::vector<Size> places;        // in elements for one row
  Size row_elements = 0, tile_rows;

  Layout(const Program& program, Size element_bytes) {
    const auto& instructions = program.instructions;
    std::vector<std::size_t> last_use(instructions.size(), instructions.size());
    for (std::size_t k = 0; k < instructions.size(); ++k) {
      for (int operand : instructions[k].operands) last_use[operand] = k;
    }
    std::vector<std::size_t> holders;  // the latest instruction in each place that can be reused
    for (std::size_t k = 0; k < instructions.size(); ++k) {
      const Instruction& instruction = instructions[k];
      bool invariant = true;
      for (int operand : instruction.operands) invariant = invariant && is_invariant[operand];
      if (Opcode(instruction.opcode) == Opcode::load) {
        const ProgramInput& input = program.inputs[instruction.sizes[0]];
        invariant = !input.index && input.table.strides[0] == 0;
      }
      is_invariant.push_back(invariant);
      is_in_table.push_back(stays_in_table(program, k, element_bytes));
      if (is_in_table.back()) {
        places.push_back(0);
        continue;
      }
      auto free = std::find_if(holders.begin(), holders.end(), [&](std::size_t holder) {
        return !invariant && last_use[holder] < k &&
               instructions[holder].width == instruction.width;
      });
      if (free != holders.end()) {
        places.push_back(places[std::exchange(*free, k)]);
        continue;
      }
      places.push_back(std::exchange(row_elements, row_elements + instruction.width));
      if (!invariant) holders.push_back(k);
    }
    tile_rows = 1;
    while (tile_rows < block_rows / 2 && 2 * tile_rows * row_elements * element_bytes <= tile_bytes)
      tile_rows *= 2;
  }
};

// One thread's scratch space, and its way through the rows.
template <class T>
class Evaluator {
 public:
  Evaluator(const Program& program, const Layout& layout)
      : program_(program),
        layout_(layout),
        space_(layout.row_elements * layout.tile_rows),
        numbers_(program.inputs.size() * 2 * block_rows),
        values_(program.instructions.size()) {
    std::fill_n(numbers_.data(), program.inputs.size() * 2 * block_rows, 0);
    for (std::size_t k = 0; k < values_.size(); ++k) {
      if (layout.is_invariant[k]) run(k, 0, layout.tile_rows, 0);
    }
  }

  // Calls sink(first row, values, rows) for each tile of [begin, end).
  template <class Use>
  void for_each_tile(Size begin, Size end, Use sink) {
    for (Size block = begin; block < end; block += block_rows) {
      const Size length = std::min(block_rows, end - block);
      const Size known =
          std::min(block_rows + std::max(layout_.tile_rows, rows_ahead), end - block);
      read_row_numbers(block, known);
      for (Size done = 0; done < length; done += layout_.tile_rows) {
        const Size rows = std::min(layout_.tile_rows, length - done);
        for (std::size_t k = 0; k < values_.size(); ++k) {
          if (!layout_.is_invariant[k]) run(k, done, rows, known - done);
        }
        sink(block + done, packed(values_.back()), rows);
      }
    }
  }

 private:
  static const T* packed(const Operand& rows) { return reinterpret_cast<const T*>(rows.data); }

  Size* numbers_of(Size input) const { return numbers_.data() + input * 2 * block_rows; }

  void read_row_numbers(Size first, Size count) {
    for (const Instruction& instruction : program_.instructions) {
      if (Opcode(instruction.opcode) != Opcode::load) continue;
      const auto& [table, index] = program_.inputs[instruction.sizes[0]];
      Size* numbers = numbers_of(instruction.sizes[0]);
      if (index) {
        indices_of(index, table.shape[0]).read(first, count, numbers);
      } else {
        for (Size k = 0; k < count; ++k) numbers[k] = first + k;
      }
    }
  }

  // `first` and `known` count from the start of the block.
  void run(std::size_t number, Size first, Size rows, Size known) {
    const auto& [opcode, width, operands, sizes, scalar] = program_.instructions[number];
    T* out = space_.data() + layout_.places[number] * layout_.tile_rows;
    Operand given[3] = {};
    bool gathers = false;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      given[k] = values_[operands[k]];
      gathers |= given[k].numbers != nullptr;
    }
    const T* in[] = {packed(given[0]), packed(given[1])};
    values_[number] = {reinterpret_cast<char*>(out), width * size_of<T>};
    const Size count = rows * width;
    switch (Opcode(opcode)) {
      case Opcode::load: {
        const auto& [table, index] = program_.inputs[sizes[0]];
        const Size *numbers = numbers_of(sizes[0]) + first, step = table.strides[0];
        if (!layout_.is_in_table[number]) return load_rows(out, table, numbers, rows, known);
        values_[number] = index ? Operand{table.data, step, numbers}
                                : Operand{table.data + numbers[0] * step, step};
        return;
      }
      case Opcode::constant:
        return void(std::fill_n(out, count, T(scalar)));
      case Opcode::broadcast:
        return broadcast_blocks(out, in[0], count / (sizes[0] * sizes[1]), sizes[0], sizes[1]);
      case Opcode::sum:
        return sum_blocks(out, in[0], count / sizes[1], sizes[0], sizes[1]);
      case Opcode::slice:
        return copy_blocks(out, sizes[2], in[0] + sizes[1], sizes[0], count / sizes[2], sizes[2]);
      case Opcode::join: {
        const Size both = sizes[0] + sizes[1];
        copy_blocks(out, both, in[0], sizes[0], count / both, sizes[0]);
        return copy_blocks(out + sizes[0], both, in[1], sizes[1], count / both, sizes[1]);
      }
      case Opcode::matmul: {
        const Array& matrix = program_.inputs[sizes[0]].table;
        return multiply_rows(out, in[0], matrix.data, rows, matrix.shape[0], width);
      }
      default:
        pointwise<T>[opcode - first_pointwise].run(out, given, T(scalar), gathers ? rows : 1,
                                                   gathers ? width : count);
    }
  }

  const Program& program_;
  const Layout& layout_;
  Scratch<T> space_;
  Scratch<Size> numbers_;  // for each input, the rows of its table that a block reads
  std::vector<Operand> values_;
};

// Reduces the groups that start within rows [begin, end), each to its own end.
template <Sink sink, class T>
void reduce_groups(const Program& program, Evaluator<T>& evaluator, Size begin, Size end) {
  const Size groups = program.target.shape[0], width = program.target.shape[1];
  auto offset = [&](Size group) {
    Size row = load<Size>(program.offsets.data + group * program.offsets.strides[0]);
    return std::clamp<Size>(row, 0, program.rows);
  };
  auto first_from = [&](Size row) {
    Size low = 0;
    for (Size high = groups; low < high;) {
      Size middle = (low + high) / 2;
      offset(middle) < row ? low = middle + 1 : high = middle;
    }
    return low;
  };
  Size group = first_from(begin);
  const Size last = first_from(end);
  evaluator.for_each_tile(offset(group), offset(last), [&](Size first, const T* values, Size rows) {
    for (Size done = 0; done < rows && group < last;) {
      const Size stop = std::min(offset(group + 1) - first, rows);
      if (stop > done) {
        reduce_rows<sink>(program.target.data + group * width * size_of<T>, values + done * width,
                          stop - done, width);
        done = stop;
      }
      group += done < rows;
    }
  });
}

template <class T>
void evaluate_as(const Program& program) {
  const Layout layout(program, size_of<T>);
  const Array& target = program.target;
  Size row_work = 0;
  for (const Instruction& instruction : program.instructions) row_work += instruction.width;
  const int threads = threads_for(program.rows * row_work * size_of<T>);
  PerThread<Evaluator<T>> evaluators(threads, program, layout);
  parallel_ranges(program.rows, threads, [&](Size begin, Size end) {
    Evaluator<T>& evaluator = evaluators.local();
    if (program.sink == Sink::sum) return reduce_groups<Sink::sum>(program, evaluator, begin, end);
    if (program.sink == Sink::max) return reduce_groups<Sink::max>(program, evaluator, begin, end);
    if (program.sink == Sink::min) return reduce_groups<Sink::min>(program, evaluator, begin, end);
    const Size width = target.shape[1];
    evaluator.for_each_tile(begin, end, [&](Size first, const T* values, Size rows) {
      store_elements(target.data + first * width * target.itemsize, target.dtype, values,
                     rows * width);
    });
  });
}

}  // namespace

std::vector<const char*> instruction_names() {
  std::vector<const char*> names{"load", "constant", "broadcast", "sum", "slice", "join", "matmul"};
  for (const auto& each : pointwise<float>) names.push_back(each.name);
  return names;
}

void evaluate(const Program& program) {
  check_program(program);
  if (program.rows == 0) return;
  program.dtype == DType::float32 ? evaluate_as<float>(program) : evaluate_as<double>(program);
}

}  // namespace stridewise
