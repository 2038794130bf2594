// Runs a row-wise program, from its gathers to its reduction, a tile of rows at a time.
//
// Each instruction gives a value with `width` elements for each row. A tile's values are packed
// side by side in the innermost cache, so most instructions are one flat loop. Wide gathered rows
// are read where they lie.
//
//   functions.h   exp, log and their kin, written so that a loop over them vectorises
//   pointwise.h   the table of the instructions that work element by element
//   columns.h     the instructions that move or combine a row's columns
//
// An element's bits depend on neither the tile that it falls in nor the thread count.
#pragma once

#include <vector>

#include "array.h"

namespace stridewise {

// The instructions that are not pointwise. Those that are follow these, in their table's order.
// `broadcast`, `sum`, `slice` and `join` see a row as blocks, which lets them work along any dim.
enum class Opcode {
  load,       // the rows of input number sizes[0]
  constant,   // the scalar
  broadcast,  // each block of sizes[1] elements, sizes[0] times over
  sum,        // of each sizes[0] neighbouring blocks of sizes[1] elements
  slice,      // of each block of sizes[0] elements, sizes[2] elements from sizes[1] on
  join,       // sizes[0] elements of the first operand, then sizes[1] of the second, in turn
  matmul,     // the product with the matrix that is input number sizes[0]
  first_pointwise,
};

struct Instruction {
  int opcode;
  Size width;
  std::vector<int> operands;  // earlier instructions
  std::vector<Size> sizes;
  double scalar;
};

// Row e is table[index[e]], or with no index table[e]. A table is 2-D, with packed rows of floats
// or bools.
struct ProgramInput {
  Array table, index;
};

// What becomes of the last instruction's rows.
enum class Sink { write, sum, max, min };

struct Program {
  DType dtype;  // float32 or float64, in which all is computed
  Size rows;
  std::vector<Instruction> instructions;
  std::vector<ProgramInput> inputs;
  Sink sink;
  // It is 2-D and packed. To reduce, it has the program's dtype, and rows offsets[g] up to
  // offsets[g + 1] are combined with its row g, in order.
  Array target, offsets;
};

// In the order of their opcodes.
std::vector<const char*> instruction_names();

// Throws std::out_of_range on a bad index, with the target partly written.
void evaluate(const Program& program);

}  // namespace stridewise
