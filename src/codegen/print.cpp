#include "codegen/print.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "codegen/operations.h"
#include "runtime/kernel_abi.h"
#include "support/error.h"

namespace isomorph {
namespace llvm_ir {
namespace {

/// The stack is aligned since a spilt vector that straddles two pages is ten times slower to read back.
constexpr std::string_view module_text = R"(target triple = "{triple}"
{globals}
define i32 @{symbol}(ptr %arguments, i64 %begin, i64 %end, ptr align 64 %scratch) nounwind alignstack(64)
    "no-builtins" "prefer-vector-width"="512" "min-legal-vector-width"="512" {tuning} {{
L0:
{slots}{body}exit:
%status = phi i32 {statuses}
ret i32 %status
}}

!0 = !{{}}
!1 = !{{!"branch_weights", i32 1, i32 1048575}}
!2 = !{{!"branch_weights", i32 127, i32 1}}
)";
constexpr std::string_view invariant = ", !invariant.load !0";
constexpr std::string_view rarely = ", !prof !1";
constexpr std::string_view mostly = ", !prof !2";

DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

/// The back end takes registers and comparisons of odd widths apart lane by lane, so those get spare lanes.
int padded_lanes(int lanes) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))); }

Value with_spare_lanes(Value vector) {
  const Type type{vector.dtype, padded_lanes(vector.lanes)};
  if (vector.lanes == type.lanes) return vector;
  if (vector->padded.defined()) return {type, vector->padded.definition};
  return {type,
          (vector->splat_of.defined() ? splat(vector->splat_of, type.lanes) : resize(vector, type.lanes)).definition};
}

Value without_spare_lanes(Value padded, int lanes) {
  const Value exact = resize(padded, lanes);
  if (lanes != padded.lanes) exact->padded = padded;
  return exact;
}

/// Whether a vector is built from splats and constants alone, so that its lanes are cheaper to compute than to extract.
bool is_regular(Value vector, int depth = 4) {
  if (vector->is_constant || vector->splat_of.defined()) return true;
  const std::string_view opcode = vector->opcode.substr(0, 3);
  return depth > 0 && (opcode == "add" || opcode == "sub" || opcode == "mul" || opcode == "shl") &&
         is_regular(vector->left, depth - 1) && is_regular(vector->right, depth - 1);
}

Value lane_of(Value vector, int lane) {
  if (vector.lanes == 1) return vector;
  if (vector->splat_of.defined()) return vector->splat_of;
  if (vector->is_constant || !is_regular(vector)) return extract(vector, lane);
  const Value a = lane_of(vector->left, lane);
  return binary(vector->opcode.substr(0, 3), a, lane_of(vector->right, lane));
}

/// A constant term is added last, so that neighbouring accesses share one register.
Value address(Type element, Value pointer, Value offset) {
  if (offset->opcode == "add nsw" && offset->right->is_constant && !offset->is_constant) {
    pointer = address(element, pointer, offset->left);
    offset = offset->right;
  }
  return pointer->listing->define(pointer_type, "getelementptr " + to_string(element) + ',', {pointer, offset});
}

/// Where one lane of a gather or scatter goes. Scalar accesses beat the hardware's gathers on AMD, and lanes that
/// are masked off are sent to `elsewhere` so that none needs a branch.
Value lane_address(DType element, const Values& operands, int lane, Value mask, Value elsewhere) {
  const Value wanted = address({element}, operands[0], lane_of(operands[1], lane));
  return mask.defined() ? select(lane_of(mask, lane), wanted, elsewhere) : wanted;
}

class Printer {
 public:
  Printer(const Kernel& kernel, const Cpu& cpu) : kernel_(kernel), cpu_(cpu) {}

  std::string run(std::string_view symbol) {
    Values values;
    for (const Instruction& instruction : kernel_.code) {
      Values operands;
      for (const std::int32_t operand : instruction.operands) {
        ensure(std::cmp_less(operand, values.size()) && values.at(operand).defined(), "a kernel operand has no value");
        operands.push_back(values[operand]);
      }
      values.push_back(print(instruction, std::move(operands)));
    }
    ensure(scopes_.empty(), "a kernel leaves a loop or branch open");
    body_.add("br label %exit", {});
    return fmt::format(module_text, fmt::arg("triple", cpu_.triple), fmt::arg("symbol", symbol),
                       fmt::arg("globals", reads_zero_ ? "@0 = private constant i64 0\n" : ""),
                       fmt::arg("tuning", cpu_.has("sse2") ? R"("tune-cpu"="x86-64-v3")" : ""),
                       fmt::arg("slots", slots_), fmt::arg("body", body_.text),
                       fmt::arg("statuses", fmt::format("{}[0, %L{}]", faults_, label_)));
  }

 private:
  /// An open loop or branch. All but the label `after` are a loop's.
  struct Scope {
    int after;
    int start;
    Value counter;
    Value limit;
    std::size_t counter_end;  ///< Where in the text the counter's next value goes.
  };

  /// Undefined for an instruction that has no value.
  Value print(const Instruction& instruction, Values operands) {
    const auto& [step, op, dtype, lanes, immediate, numbers, pattern] = instruction;
    const Type padded{dtype, padded_lanes(lanes)};
    switch (step) {
      case Step::constant: return body_.literal({dtype, lanes}, immediate);
      case Step::scalar: return convert(argument({stored_as(dtype)}, immediate), dtype);
      case Step::pointer: return argument(pointer_type, immediate);
      case Step::scratch: return body_.named(pointer_type, "%scratch");
      case Step::begin: return body_.named({}, "%begin");
      case Step::end: return body_.named({}, "%end");
      case Step::compute: return compute_padded(instruction, std::move(operands));
      case Step::dot: return dot(cpu_, static_cast<Dot>(immediate), operands);
      case Step::convert:
        if (is_float(dtype)) return cast("fpext", bitcast(operands[0], static_cast<DType>(immediate)), dtype);
        return bitcast(cast("fptrunc", operands[0], static_cast<DType>(immediate)), dtype);
      case Step::look_up: return look_up(instruction, operands[0], {{DType::u8, lanes}, operands[1].definition});
      case Step::splat: return splat(operands[0], lanes);
      case Step::iota: return convert(iota(body_, lanes), dtype);
      case Step::shuffle: return shuffle(operands.front(), operands.back(), pattern);
      case Step::any: return call({DType::boolean}, "vector.reduce.or", operands);
      case Step::load: return load(instruction, operands);
      case Step::declare: return stack_slot(padded);
      case Step::read: return without_spare_lanes(read(padded, operands[0], ""), lanes);
      case Step::loop: return open_loop(operands[0], operands[1]);
      case Step::store: store(operands); break;
      case Step::prefetch: prefetch(operands[0], operands[1], immediate); break;
      case Step::evict: evict_vector_registers(); break;
      case Step::write: body_.add("store", {with_spare_lanes(operands[1]), operands[0]}); break;
      case Step::branch: open(operands[0], immediate == 1 ? rarely : ""); break;
      case Step::otherwise: otherwise(); break;
      case Step::close: close(); break;
      case Step::fault: fault(operands, immediate); break;
    }
    return {};
  }

  Value compute_padded(const Instruction& instruction, Values operands) {
    const Op op = instruction.op;
    const bool may_trap = !is_float(operands.back().dtype) && (op == Op::divide || op == Op::remainder);
    if (!may_trap && instruction.dtype != DType::index)
      std::ranges::transform(operands, operands.begin(), with_spare_lanes);
    return without_spare_lanes(compute(cpu_, op, instruction.dtype, operands), instruction.lanes);
  }

  // Memory

  Value stack_slot(Type type) {
    const Value slot = body_.named(pointer_type, fmt::format("%S{}", slots_.size()));
    slots_.insert(0, fmt::format("{} = alloca {}\n", slot->name, to_string(type)));
    return slot;
  }

  Value read(Type type, Value from, std::string_view hints) {
    return body_.define(type, "load " + to_string(type) + ',', {from}, hints);
  }

  Value argument(Type type, std::int64_t position) {
    return read(type, address({}, body_.named(pointer_type, "%arguments"), body_.literal({}, position)), invariant);
  }

  /// As the operand of an intrinsic.
  Value aligned(Value pointer, DType element) {
    return body_.named(pointer_type, fmt::format("align {} {}", size_of(element), pointer->name));
  }

  /// A vector of an odd width is otherwise moved in several pieces.
  bool needs_mask(Type type) const { return cpu_.has("avx512bw") && std::popcount(unsigned(type.lanes)) > 1; }

  /// Leaves out the spare lanes too. Given an odd width, LLVM 22 reads all of a half whose lanes are known to be off.
  Value padded_mask(Value mask, int lanes) {
    const int padded = padded_lanes(lanes);
    if (!mask.defined()) return compare("slt", iota(body_, padded), lanes);
    if (padded == lanes) return splat(mask, lanes);
    std::vector<int> pattern(padded, lanes);
    std::iota(pattern.begin(), pattern.begin() + lanes, 0);
    return shuffle(splat(mask, lanes), body_.literal({DType::boolean, lanes}, 0), pattern);
  }

  Value load(const Instruction& instruction, const Values& operands) {
    const Type type{stored_as(instruction.dtype), instruction.lanes};
    const std::string hints =
        fmt::format(", align {}{}", size_of(type.dtype), instruction.immediate == 1 ? invariant : "");
    const Value mask = operands.size() > 2 ? operands[2] : Value();
    Value result = body_.literal(type, 0);
    if (operands[1].lanes == type.lanes) {
      reads_zero_ = reads_zero_ || mask.defined();
      const Value zero = body_.named(pointer_type, "@0");
      for (int lane = 0; lane < type.lanes; ++lane) {
        const Value one = read({type.dtype}, lane_address(type.dtype, operands, lane, mask, zero), hints);
        result = type.lanes == 1 ? one : insert(result, one, lane);
      }
    } else if (mask.defined() || needs_mask(type)) {
      const Type whole{type.dtype, padded_lanes(type.lanes)};
      const Value first = aligned(address({type.dtype}, operands[0], operands[1]), type.dtype);
      // Memory that never changes need not be read again, so the load can leave a loop.
      result = body_.define(whole, fmt::format("call {} @llvm.masked.load(", to_string(whole)),
                            {first, padded_mask(mask, type.lanes), body_.literal(whole, 0)},
                            instruction.immediate == 1 && !mask.defined() ? ") memory(none)" : ")");
      return without_spare_lanes(convert(result, instruction.dtype), type.lanes);
    } else {
      result = read(type, address({type.dtype}, operands[0], operands[1]), hints);
    }
    return convert(result, instruction.dtype);
  }

  /// With AVX-512, the table is four registers of words.
  Value look_up(const Instruction& instruction, Value table, Value codes) {
    if (!cpu_.has("avx512f") || codes.lanes != 16) return load(instruction, {table, convert(codes, DType::index)});
    const Value wide = convert(codes, DType::u32);
    const auto part = [&](int number) {
      return read(wide, address(wide, table, body_.literal({}, number)), fmt::format(", align 1{}", invariant));
    };
    const auto half = [&](int first) {
      return call(wide, "x86.avx512.vpermi2var.d.512", {part(first), binary("lshr", wide, 2), part(first + 1)});
    };
    const Value lower = half(0);
    const Value upper = half(2);
    const Value word = select(compare("eq", binary("and", wide, 128), 0), lower, upper);
    // A rotation ignores the high bits of its count.
    return cast("trunc", call(wide, "fshr", {word, word, binary("shl", wide, 3)}), instruction.dtype);
  }

  void store(const Values& operands) {
    const Value value = convert(operands[2], stored_as(operands[2].dtype));
    const std::string hints = fmt::format(", align {}", size_of(value.dtype));
    const Value mask = operands.size() > 3 ? operands[3] : Value();
    if (operands[1].lanes == value.lanes) {
      const Value sink = mask.defined() ? stack_slot({value.dtype}) : Value();
      for (int lane = 0; lane < value.lanes; ++lane) {
        const Value to = lane_address(value.dtype, operands, lane, mask, sink);
        body_.add("store", {lane_of(value, lane), to}, hints);
      }
      return;
    }
    const Value first = address({value.dtype}, operands[0], operands[1]);
    if (!mask.defined() && !needs_mask(value)) return body_.add("store", {value, first}, hints);
    body_.add("call void @llvm.masked.store(",
              {with_spare_lanes(value), aligned(first, value.dtype), padded_mask(mask, value.lanes)}, ")");
  }

  /// For reading, and as data.
  void prefetch(Value pointer, Value offset, std::int64_t level) {
    body_.add("call void @llvm.prefetch(", {address({DType::u8}, pointer, offset)},
              fmt::format(", i32 0, i32 {}, i32 1)", 4 - std::clamp<std::int64_t>(level, 1, 3)));
  }

  /// Makes the register allocator hold nothing in vector registers at this point.
  void evict_vector_registers() {
    const int registers = cpu_.has("neon") || cpu_.has("avx512f") ? 32 : 16;
    std::string clobbers;
    for (int number = 0; number < registers; ++number) {
      clobbers += fmt::format("{}~{{{}{}}}", number == 0 ? "" : ",", cpu_.has("neon") ? "q" : "xmm", number);
    }
    body_.add(fmt::format(R"(call void asm sideeffect "", "{}"())", clobbers), {});
  }

  // Control

  void enter(int label) {
    label_ = label;
    body_.add(fmt::format("L{}:", label), {});
  }

  void jump(int label) { body_.add(fmt::format("br label %L{}", label), {}); }

  void jump_if(Value condition, int label, int otherwise, std::string_view likelihood = {}) {
    body_.add("br", {condition}, fmt::format(", label %L{}, label %L{}{}", label, otherwise, likelihood));
  }

  void open(Value condition, std::string_view likelihood) {
    const int start = ++last_label_;
    scopes_.push_back({.after = ++last_label_});
    jump_if(condition, start, scopes_.back().after, likelihood);
    enter(start);
  }

  /// Loops are printed rotated, with the test at the bottom, which is the form that later passes want.
  Value open_loop(Value first, Value limit) {
    const std::string phi = fmt::format("phi {} [{}, %L{}]", to_string(first), first->name, label_);
    open(compare("slt", first, limit), mostly);
    const Value counter = body_.define(first, phi, {});
    scopes_.back() = {scopes_.back().after, label_, counter, limit, body_.text.size() - 1};
    return counter;
  }

  void otherwise() {
    ensure(!scopes_.empty() && !scopes_.back().counter.defined(), "a kernel has `otherwise` outside a branch");
    const int start = std::exchange(scopes_.back().after, ++last_label_);
    jump(scopes_.back().after);
    enter(start);
  }

  void close() {
    ensure(!scopes_.empty(), "a kernel closes more than it opens");
    const Scope scope = scopes_.back();
    scopes_.pop_back();
    if (scope.counter.defined()) {
      const Value next = binary("add nsw", scope.counter, 1);
      body_.text.insert(scope.counter_end, fmt::format(", [{}, %L{}]", next->name, label_));
      jump_if(compare("ne", next, scope.limit), scope.start, scope.after);
    } else {
      jump(scope.after);
    }
    enter(scope.after);
  }

  /// After its condition, a fault with a bad index has the lanes that are bad, their indices, and the limit.
  void fault(const Values& operands, std::int64_t status) {
    open(operands[0], rarely);
    if (operands.size() > 1) {
      const Value indices = select(operands[1], operands[2], body_.literal(operands[2], BadIndex::fine));
      // The report ends with the first bad lane, whose index may look fine.
      Value lanes = body_.literal({}, indices.lanes);
      if (indices.lanes > 1) {
        const Value counts = binary("add", iota(body_, indices.lanes), 1);
        lanes = call({}, "vector.reduce.umin", {select(operands[1], counts, like(counts, indices.lanes))});
      }
      for (std::int64_t word = 0; const Value part : {operands[3], lanes, indices}) {
        const Value to = address({}, body_.named(pointer_type, "%scratch"), body_.literal({}, word++));
        body_.add("store", {part, to}, ", align 8");
      }
    }
    faults_ += fmt::format("[{}, %L{}], ", status, label_);
    body_.add("br label %exit", {});
    enter(scopes_.back().after);
    scopes_.pop_back();
  }

  const Kernel& kernel_;
  const Cpu& cpu_;
  Listing body_;
  std::string slots_;
  std::string faults_;  ///< The status of each, and where it is raised.
  std::vector<Scope> scopes_;
  int label_ = 0;
  int last_label_ = 0;
  bool reads_zero_ = false;
};

}  // namespace
}  // namespace llvm_ir

std::string print_llvm_ir(const Kernel& kernel, const Cpu& cpu, std::string_view symbol) {
  return llvm_ir::Printer(kernel, cpu).run(symbol);
}

}  // namespace isomorph
