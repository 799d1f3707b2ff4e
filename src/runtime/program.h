#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/scalar_program.h"

// What the virtual machine runs. Each call of a function has a frame of registers, which hold objects, and of sizes,
// which hold the values of symbols. Files store these structs field by field, and enumerators are add-only.

namespace isomorph::vm {

/// A register or, if negative, the constant `~operand` of the pool.
using Operand = std::int32_t;
/// The number of a step in the ScalarProgram beside it.
using Scalar = std::int32_t;

/// Memory that a schedule's kernels use.
struct Buffer {
  enum class Kind : std::uint8_t { input, result, temporary, updated };  ///< The last is an input that kernels write.
  Kind kind;
  Scalar bytes = 0;
  Operand place = 0;  ///< Of an input or a result.
  DType dtype = DType::u8;
  std::vector<Scalar> shape;  ///< Only a result needs it. For the rest it serves profiles.
};

/// `value` or, if `buffer` is not negative, the address `value` bytes into it.
struct Argument {
  Scalar value;
  std::int32_t buffer;
};

struct Work {
  Scalar flops;
  Scalar bytes;
};

struct Launch {
  std::int32_t kernel;
  std::vector<Argument> arguments;
  Scalar tasks;
  Scalar run;
  Scalar scratch_bytes;
  Work work;
  std::string method;
  std::vector<std::string> origins;
};

/// Another way to make a launch, with the same result, for many threads. Each stage starts when the one before has
/// ended, and its tasks are numbered on from that one's, or from the launch's own. For those tasks, a thread's scratch
/// starts with an i64: the distance in bytes from there to memory that all share.
struct Stages {
  std::int32_t launch;
  std::vector<Scalar> tasks;
  Scalar least_threads;
  Scalar shared_bytes;
};

/// A straight run of kernels. A temporary lives from the first launch that names it to the last.
struct Schedule {
  ScalarProgram scalars;
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::int32_t faultless = 0;  ///< So many of the last launches never return a fault.
  std::vector<Stages> staged;
};

/// What must hold of the sizes: the attributes of the operator `check`.
struct Assertion {
  Scalar condition;
  bool assumed;
  std::string message;
  std::vector<Scalar> sizes;
  std::string origin;
};

/// What is worked out from sizes outside a schedule.
struct Calculation {
  ScalarProgram scalars;
  std::vector<Assertion> assertions;
  std::vector<Scalar> results;
};

enum class Opcode : std::uint8_t {
  move,             ///< Each operand to its result, all at once.
  release,          ///< Empties the registers in `results`.
  run,              ///< The schedule `index`.
  builtin,          ///< Calls the builtin `index`.
  check,            ///< The assertions of the calculation `index`.
  sizes,            ///< The results of the calculation `index` as an i64 tensor of rank `tag`.
  reshape,          ///< (tensor), to the results of the calculation `index`.
  read_shape,       ///< (tensor), which must have the DType `tag`, into the sizes in `results`.
  read_index,       ///< (tensor): its one element into the size in `results`.
  make,             ///< An object of the Kind `index`, with `tag` and the operands as fields.
  field,            ///< (object): its field `index`.
  assign,           ///< (reference, value)
  jump,             ///< To the instruction `index`.
  jump_unless,      ///< (bool tensor)
  jump_unless_tag,  ///< (object): unless it has `tag`.
  call,             ///< The function `index`.
  call_closure,     ///< (closure, arguments...): its fields are the leading arguments.
  give,             ///< Returns (value).
  no_match,
};

struct Instruction {
  Opcode opcode;
  std::vector<std::int32_t> results;
  std::vector<Operand> operands;
  std::int32_t index = 0;
  std::int32_t tag = 0;
  std::vector<std::string> origins;  ///< At most one.
};

/// Its first registers hold the arguments.
struct Function {
  std::string name;
  std::int32_t arity = 0;
  std::int32_t registers = 0;
  std::int32_t sizes = 0;
  std::vector<Instruction> code;
};

struct Program {
  std::vector<Function> functions;
  std::vector<Schedule> schedules;
  std::vector<Calculation> calculations;
  std::vector<std::string> builtins;
  std::vector<std::string> kernels;  ///< Their symbols in the machine code.
};

}  // namespace isomorph::vm
