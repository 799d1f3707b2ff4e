#include "codegen/emit.h"

#include <llvm/Analysis/VectorUtils.h>

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/IR/Verifier.h>

#include <bit>

#include "codegen/arithmetic.h"
#include "codegen/dot.h"
#include "support/error.h"

namespace isomorph {
namespace {

using llvm::BasicBlock;
using llvm::Value;
namespace patterns = llvm::PatternMatch;

/// The parameters of KernelFunction.
enum Parameter : std::uint8_t { arguments, begin, end, scratch };

llvm::Function* declare_function(llvm::Module& module, const Cpu& cpu, const std::string& symbol) {
  llvm::IRBuilder<> types(module.getContext());
  auto* type = llvm::FunctionType::get(
      types.getInt32Ty(), {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty(), types.getPtrTy()}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->setDoesNotThrow();
  function->addParamAttr(scratch, llvm::Attribute::getWithAlignment(module.getContext(), llvm::Align(64)));
  if (cpu.has("sse2")) function->addFnAttr("tune-cpu", "x86-64-v3");
  function->addFnAttr("prefer-vector-width", "512");
  function->addFnAttr("min-legal-vector-width", "512");
  function->addFnAttr("no-builtins");
  // A spilt vector that straddles two pages is ten times slower to read back.
  function->addFnAttr(llvm::Attribute::getWithStackAlignment(module.getContext(), llvm::Align(64)));
  return function;
}

DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

/// Whether a vector is built from splats and constants alone, so that its lanes are cheaper to compute than to extract.
bool is_regular(const Value* vector, int depth = 4) {
  if (llvm::isa<llvm::Constant>(vector) || llvm::getSplatValue(vector) != nullptr) return true;
  const auto* binary = llvm::dyn_cast<llvm::BinaryOperator>(vector);
  return binary != nullptr && depth > 0 && llvm::isa<llvm::OverflowingBinaryOperator>(binary) &&
         is_regular(binary->getOperand(0), depth - 1) && is_regular(binary->getOperand(1), depth - 1);
}

class Emitter {
 public:
  Emitter(llvm::Function* function, const Kernel& kernel, const Cpu& cpu)
      : function_(function), kernel_(kernel), cpu_(cpu), builder_(function->getContext()), arithmetic_(builder_, cpu) {}

  void run() {
    builder_.SetInsertPoint(new_block());
    exit_ = new_block();
    status_ = llvm::PHINode::Create(builder_.getInt32Ty(), 1, "", exit_);
    for (const Instruction& instruction : kernel_.code) {
      llvm::SmallVector<Value*, 4> operands;
      for (const std::int32_t operand : instruction.operands) {
        ensure(std::cmp_less(operand, values_.size()) && values_.at(operand) != nullptr,
               "a kernel operand has no value");
        operands.push_back(values_[operand]);
      }
      values_.push_back(emit(instruction, operands));
    }
    ensure(scopes_.empty(), "a kernel leaves a loop or branch open");
    status_->addIncoming(builder_.getInt32(0), builder_.GetInsertBlock());
    builder_.CreateBr(exit_);
    enter(exit_);
    builder_.CreateRet(status_);
  }

 private:
  /// An open loop or branch.
  struct Scope {
    BasicBlock* after;
    llvm::PHINode* counter = nullptr;
    Value* limit = nullptr;
  };

  /// Null for an instruction that has no value.
  Value* emit(const Instruction& instruction, Values operands) {
    const auto type = [&] { return arithmetic_.type_of(instruction.dtype, instruction.lanes); };
    switch (instruction.step) {
      case Step::constant: return constant(type(), instruction.immediate);
      case Step::scalar: return scalar(instruction);
      case Step::pointer: return argument(builder_.getPtrTy(), instruction.immediate);
      case Step::scratch: return function_->getArg(scratch);
      case Step::begin: return function_->getArg(begin);
      case Step::end: return function_->getArg(end);
      case Step::compute: return compute(instruction, operands);
      case Step::dot: return emit_dot(builder_, cpu_, static_cast<Dot>(instruction.immediate), operands);
      case Step::convert: return convert(operands[0], static_cast<DType>(instruction.immediate), type());
      case Step::look_up: return look_up(instruction, operands[0], operands[1]);
      case Step::splat: return splat(operands[0], instruction.lanes);
      case Step::iota: return iota(instruction);
      case Step::shuffle: return arithmetic_.shuffle(operands.front(), operands.back(), instruction.pattern);
      case Step::any: return builder_.CreateOrReduce(operands[0]);
      case Step::load: return load(instruction, operands);
      case Step::declare: return stack_slot(arithmetic_.type_of(instruction.dtype, padded_lanes(instruction.lanes)));
      case Step::read: return read(llvm::cast<llvm::AllocaInst>(operands[0]), instruction.lanes);
      case Step::loop: return open_loop(operands[0], operands[1]);
      case Step::store: store(dtype_of(instruction, 2), operands); break;
      case Step::prefetch: prefetch(operands[0], operands[1], instruction.immediate); break;
      case Step::evict: evict_vector_registers(); break;
      case Step::write: builder_.CreateStore(with_spare_lanes(operands[1]), operands[0]); break;
      case Step::branch: open_branch(operands[0], instruction.immediate == 1); break;
      case Step::otherwise: otherwise(); break;
      case Step::close: close(); break;
      case Step::fault: fault(operands[0], instruction.immediate); break;
    }
    return nullptr;
  }

  DType dtype_of(const Instruction& instruction, std::size_t operand) const {
    return kernel_.code[instruction.operands.at(operand)].dtype;
  }

  // Values

  static Value* constant(llvm::Type* type, std::int64_t payload) {
    if (type->isFPOrFPVectorTy()) return llvm::ConstantFP::get(type, std::bit_cast<double>(payload));
    return llvm::ConstantInt::get(type, llvm::APInt(64, payload).trunc(type->getScalarSizeInBits()));
  }

  Value* argument(llvm::Type* type, std::int64_t position) {
    Value* address = builder_.CreateConstGEP1_64(builder_.getInt64Ty(), function_->getArg(arguments), position);
    return invariant(builder_.CreateLoad(type, address));
  }

  Value* scalar(const Instruction& instruction) {
    const DType stored = stored_as(instruction.dtype);
    return from_memory(argument(arithmetic_.type_of(stored), instruction.immediate), instruction.dtype);
  }

  Value* compute(const Instruction& instruction, Values operands) {
    const DType last = dtype_of(instruction, operands.size() - 1);
    const bool may_trap = !is_float(last) && (instruction.op == Op::divide || instruction.op == Op::remainder);
    if (may_trap || instruction.dtype == DType::index)
      return arithmetic_.compute(instruction.op, instruction.dtype, last, operands);
    llvm::SmallVector<Value*, 3> padded;
    for (Value* operand : operands) padded.push_back(with_spare_lanes(operand));
    return without_spare_lanes(arithmetic_.compute(instruction.op, instruction.dtype, last, padded), instruction.lanes);
  }

  Value* read(llvm::AllocaInst* slot, int lanes) {
    return without_spare_lanes(builder_.CreateLoad(slot->getAllocatedType(), slot), lanes);
  }

  /// The back end takes registers and comparisons of odd widths apart lane by lane, so those get spare lanes.
  static int padded_lanes(int lanes) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))); }

  Value* with_spare_lanes(Value* vector) {
    const int lanes = lanes_of(vector);
    if (lanes == padded_lanes(lanes)) return vector;
    if (Value* known = padded_.lookup(vector)) return known;
    if (Value* splatted = llvm::getSplatValue(vector)) return splat(splatted, padded_lanes(lanes));
    return builder_.CreateShuffleVector(vector, llvm::createSequentialMask(0, lanes, padded_lanes(lanes) - lanes));
  }

  Value* without_spare_lanes(Value* padded, int lanes) {
    if (lanes_of(padded) == lanes) return padded;
    Value* exact = builder_.CreateShuffleVector(padded, llvm::createSequentialMask(0, lanes, 0));
    padded_[exact] = padded;
    return exact;
  }

  Value* convert(Value* value, DType narrow, llvm::Type* result) {
    llvm::Type* type = result->getWithNewType(narrow == DType::f16 ? builder_.getHalfTy() : builder_.getBFloatTy());
    if (result->isFPOrFPVectorTy()) return builder_.CreateFPExt(builder_.CreateBitCast(value, type), result);
    return builder_.CreateBitCast(builder_.CreateFPTrunc(value, type), result);
  }

  Value* splat(Value* value, int lanes) {
    return lanes_of(value) == lanes ? value : builder_.CreateVectorSplat(lanes, value);
  }

  Value* iota(const Instruction& instruction) {
    if (instruction.lanes == 1) return constant(arithmetic_.type_of(instruction.dtype), 0);
    Value* steps = builder_.CreateStepVector(arithmetic_.type_of(DType::index, instruction.lanes));
    return arithmetic_.convert(steps, DType::index, instruction.dtype);
  }

  Value* lane_of(Value* vector, int lane) {
    if (lanes_of(vector) == 1) return vector;
    if (Value* splatted = llvm::getSplatValue(vector)) return splatted;
    auto* binary = llvm::dyn_cast<llvm::BinaryOperator>(vector);
    if (binary == nullptr || !is_regular(binary)) return builder_.CreateExtractElement(vector, lane);
    Value* a = lane_of(binary->getOperand(0), lane);
    return builder_.CreateBinOp(binary->getOpcode(), a, lane_of(binary->getOperand(1), lane));
  }

  // Memory

  Value* stack_slot(llvm::Type* type) {
    BasicBlock& entry = function_->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }

  Value* invariant(llvm::LoadInst* load) {
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(builder_.getContext(), {}));
    return load;
  }

  Value* from_memory(Value* value, DType dtype) {
    return dtype == DType::boolean ? builder_.CreateIsNotNull(value) : value;
  }

  /// A constant term is added last, so that neighbouring accesses share one register.
  Value* address(llvm::Type* element, Value* pointer, Value* offset) {
    Value* rest = nullptr;
    llvm::ConstantInt* term = nullptr;
    if (patterns::match(offset, patterns::m_NSWAdd(patterns::m_Value(rest), patterns::m_ConstantInt(term)))) {
      return builder_.CreateGEP(element, address(element, pointer, rest), term);
    }
    return builder_.CreateGEP(element, pointer, offset);
  }

  /// Where one lane of a gather or scatter goes. Scalar accesses beat the hardware's gathers on AMD, and lanes that
  /// are masked off are sent to `elsewhere` so that none needs a branch.
  Value* lane_address(llvm::Type* element, Values operands, int lane, Value* mask, Value* elsewhere) {
    Value* wanted = address(element, operands[0], lane_of(operands[1], lane));
    return mask == nullptr ? wanted : builder_.CreateSelect(lane_of(mask, lane), wanted, elsewhere);
  }

  Value* zero_word() {
    if (zero_word_ == nullptr) {
      zero_word_ = new llvm::GlobalVariable(*function_->getParent(), builder_.getInt64Ty(), true,
                                            llvm::GlobalValue::PrivateLinkage, builder_.getInt64(0));
    }
    return zero_word_;
  }

  Value* load(const Instruction& instruction, Values operands) {
    const int lanes = instruction.lanes;
    llvm::Type* type = arithmetic_.type_of(stored_as(instruction.dtype), lanes);
    llvm::Type* element = type->getScalarType();
    const llvm::Align align(size_of(instruction.dtype));
    Value* mask = operands.size() > 2 ? operands[2] : nullptr;
    const auto read = [&](llvm::Type* part, Value* from) -> Value* {
      llvm::LoadInst* loaded = builder_.CreateAlignedLoad(part, from, align);
      return instruction.immediate == 1 ? invariant(loaded) : loaded;
    };

    Value* result = llvm::Constant::getNullValue(type);
    if (lanes_of(operands[1]) == lanes) {
      for (int lane = 0; lane < lanes; ++lane) {
        Value* one =
            read(element, lane_address(element, operands, lane, mask, mask != nullptr ? zero_word() : nullptr));
        result = lanes == 1 ? one : builder_.CreateInsertElement(result, one, lane);
      }
    } else {
      Value* first = address(element, operands[0], operands[1]);
      result = mask == nullptr ? read(type, first)
                               : builder_.CreateMaskedLoad(type, first, align, splat(mask, lanes), result);
    }
    return from_memory(result, instruction.dtype);
  }

  /// With AVX-512, the table is four registers of words.
  Value* look_up(const Instruction& instruction, Value* table, Value* codes) {
    constexpr int words = 16;
    if (!cpu_.has("avx512f") || instruction.lanes != words) {
      return load(instruction, {table, arithmetic_.convert(codes, DType::u8, DType::index)});
    }
    Value* wide = arithmetic_.convert(codes, DType::u8, DType::u32);
    const auto part = [&](int number) {
      Value* from = builder_.CreateConstGEP1_64(wide->getType(), table, number);
      return invariant(builder_.CreateAlignedLoad(wide->getType(), from, llvm::Align(1)));
    };
    const auto half = [&](int first) {
      return builder_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_d_512,
                                      {part(first), builder_.CreateLShr(wide, 2), part(first + 1)});
    };
    Value* lower = half(0);
    Value* upper = half(2);
    Value* word = builder_.CreateSelect(builder_.CreateIsNull(builder_.CreateAnd(wide, 128)), lower, upper);
    // A rotation ignores the high bits of its count.
    Value* turned =
        builder_.CreateIntrinsic(llvm::Intrinsic::fshr, {wide->getType()}, {word, word, builder_.CreateShl(wide, 3)});
    return builder_.CreateTrunc(turned, codes->getType());
  }

  void store(DType dtype, Values operands) {
    Value* value = arithmetic_.convert(operands[2], dtype, stored_as(dtype));
    const int lanes = lanes_of(value);
    llvm::Type* element = value->getType()->getScalarType();
    const llvm::Align align(size_of(dtype));
    Value* mask = operands.size() > 3 ? operands[3] : nullptr;
    if (lanes_of(operands[1]) == lanes) {
      Value* sink = mask != nullptr ? stack_slot(element) : nullptr;
      for (int lane = 0; lane < lanes; ++lane) {
        Value* to = lane_address(element, operands, lane, mask, sink);
        builder_.CreateAlignedStore(lane_of(value, lane), to, align);
      }
      return;
    }
    Value* first = address(element, operands[0], operands[1]);
    if (mask == nullptr) {
      builder_.CreateAlignedStore(value, first, align);
    } else {
      builder_.CreateMaskedStore(value, first, align, splat(mask, lanes));
    }
  }

  void prefetch(Value* pointer, Value* offset, std::int64_t level) {
    Value* for_reading = builder_.getInt32(0);
    Value* locality = builder_.getInt32(4 - std::clamp<std::int64_t>(level, 1, 3));
    Value* as_data = builder_.getInt32(1);
    builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
                             {address(builder_.getInt8Ty(), pointer, offset), for_reading, locality, as_data});
  }

  /// Makes the register allocator hold nothing in vector registers at this point.
  void evict_vector_registers() {
    const std::string prefix = cpu_.has("neon") ? "~{q" : "~{xmm";
    const int registers = cpu_.has("neon") || cpu_.has("avx512f") ? 32 : 16;
    std::string clobbers = prefix + "0}";
    for (int number = 1; number < registers; ++number) clobbers += "," + prefix + std::to_string(number) + "}";
    builder_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(builder_.getVoidTy(), false), "", clobbers, true));
  }

  // Control

  BasicBlock* new_block() { return BasicBlock::Create(builder_.getContext(), "", function_); }

  void enter(BasicBlock* block) {
    block->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(block);
  }

  llvm::MDNode* rarely() { return llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights(); }
  llvm::MDNode* mostly() { return llvm::MDBuilder(builder_.getContext()).createBranchWeights(127, 1); }

  /// Loops are emitted rotated, with the test at the bottom, which is the form that later passes want.
  Value* open_loop(Value* first, Value* limit) {
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* body = new_block();
    BasicBlock* after = new_block();
    builder_.CreateCondBr(builder_.CreateICmpSLT(first, limit), body, after, mostly());
    enter(body);
    llvm::PHINode* counter = builder_.CreatePHI(first->getType(), 2);
    counter->addIncoming(first, before);
    scopes_.push_back({.after = after, .counter = counter, .limit = limit});
    return counter;
  }

  void open_branch(Value* condition, bool unlikely) {
    BasicBlock* body = new_block();
    scopes_.push_back({.after = new_block()});
    builder_.CreateCondBr(condition, body, scopes_.back().after, unlikely ? rarely() : nullptr);
    enter(body);
  }

  void otherwise() {
    ensure(!scopes_.empty() && scopes_.back().counter == nullptr, "a kernel has `otherwise` outside a branch");
    BasicBlock* body = std::exchange(scopes_.back().after, new_block());
    builder_.CreateBr(scopes_.back().after);
    enter(body);
  }

  void close() {
    ensure(!scopes_.empty(), "a kernel closes more than it opens");
    const Scope scope = scopes_.pop_back_val();
    if (scope.counter == nullptr) {
      builder_.CreateBr(scope.after);
    } else {
      Value* next = builder_.CreateNSWAdd(scope.counter, constant(scope.counter->getType(), 1));
      scope.counter->addIncoming(next, builder_.GetInsertBlock());
      builder_.CreateCondBr(builder_.CreateICmpNE(next, scope.limit), scope.counter->getParent(), scope.after);
    }
    enter(scope.after);
  }

  void fault(Value* condition, std::int64_t status) {
    BasicBlock* next = new_block();
    status_->addIncoming(builder_.getInt32(status), builder_.GetInsertBlock());
    builder_.CreateCondBr(condition, exit_, next, rarely());
    enter(next);
  }

  llvm::Function* function_;
  const Kernel& kernel_;
  const Cpu& cpu_;
  llvm::IRBuilder<> builder_;
  Arithmetic arithmetic_;

  std::vector<Value*> values_;  ///< By instruction.
  llvm::DenseMap<Value*, Value*> padded_;
  llvm::SmallVector<Scope> scopes_;
  BasicBlock* exit_ = nullptr;
  llvm::PHINode* status_ = nullptr;
  Value* zero_word_ = nullptr;
};

}  // namespace

void emit_kernel(LLVMModuleRef module, const Kernel& kernel, const Cpu& cpu, const std::string& symbol) {
  llvm::Function* function = declare_function(*llvm::unwrap(module), cpu, symbol);
  Emitter(function, kernel, cpu).run();

  // The back end ends the process on malformed input.
  std::string complaint = "a kernel is malformed: ";
  llvm::raw_string_ostream stream(complaint);
  if (llvm::verifyFunction(*function, &stream)) internal_error(complaint);
}

}  // namespace isomorph
