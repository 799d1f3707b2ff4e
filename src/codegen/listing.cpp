#include "codegen/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace isomorph::llvm_ir {
namespace {

std::string element_name(DType dtype) {
  if (!is_float(dtype)) return "i" + std::to_string(bits_of(dtype));
  if (dtype == DType::f32) return "float";
  if (dtype == DType::f64) return "double";
  return dtype == DType::f16 ? "half" : "bfloat";
}

Type vector_of(DType dtype, int lanes) { return {dtype, lanes, Type::Form::vector}; }

std::vector<int> count_to(int lanes) {
  std::vector<int> numbers(lanes);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// A vector of literals, with poison for each negative one.
Value listed(Listing& listing, DType dtype, const std::vector<int>& numbers) {
  const std::string element = element_name(dtype) + ' ';
  std::string name;
  for (const int number : numbers) {
    name.append(name.empty() ? "<" : ", ").append(element).append(number < 0 ? "poison" : std::to_string(number));
  }
  return listing.named(vector_of(dtype, static_cast<int>(numbers.size())), name + '>', true);
}

Value poison(Listing& listing, Type type) { return listing.named(type, "poison", true); }

Value shuffle_vectors(Value a, Value b, Value mask) {
  return a->listing->define(vector_of(a.dtype, mask.lanes), "shufflevector", {a, b, mask});
}

/// Unlike `splat`, this makes a vector even of one lane.
Value broadcast(Value x, int lanes) {
  Listing& listing = *x->listing;
  const Type type = vector_of(x.dtype, lanes);
  if (x->literal) return listing.literal(type, *x->literal);
  const Value rest = poison(listing, type);
  const Value result = shuffle_vectors(insert(rest, x, 0), rest, listing.literal(vector_of(DType::i32, lanes), 0));
  result->splat_of = x;
  return result;
}

/// The second operand of these instructions goes without its type.
Value of_two(Type type, std::string_view head, Value a, Value b) {
  const Value result = a->listing->define(type, head, {a}, ", " + b->name);
  result->is_constant = a->is_constant && b->is_constant;
  return result;
}

}  // namespace

std::string to_string(Type type) {
  if (type.form == Type::Form::vector) return fmt::format("<{} x {}>", type.lanes, element_name(type.dtype));
  return type.form == Type::Form::pointer ? "ptr" : element_name(type.dtype);
}

Value Listing::named(Type type, std::string name, bool is_constant) {
  return {type, &definitions_.emplace_back(Definition{this, std::move(name), is_constant})};
}

Value Listing::literal(Type type, std::int64_t payload) {
  // LLVM spells any float exactly by the bits of the equal double.
  if (type.dtype == DType::f32) {
    payload = std::bit_cast<std::int64_t>(double{static_cast<float>(std::bit_cast<double>(payload))});
  }
  Value result = named(
      {type.dtype},
      is_float(type.dtype) ? fmt::format("0x{:016X}", static_cast<std::uint64_t>(payload)) : std::to_string(payload),
      true);
  if (type.form == Type::Form::vector) {
    const Value lane = result;
    lane->literal = payload;
    result =
        named(type, payload == 0 ? "zeroinitializer" : fmt::format("splat ({} {})", to_string(lane), lane->name), true);
    result->splat_of = lane;
  }
  result->literal = payload;
  return result;
}

void Listing::add(std::string_view head, const Values& operands, std::string_view tail) {
  text += head;
  for (const char* separator = " "; const Value& operand : operands) {
    text.append(separator).append(to_string(operand)).append(" ").append(operand->name);
    separator = ", ";
  }
  text.append(tail).append("\n");
}

Value Listing::define(Type type, std::string_view head, const Values& operands, std::string_view tail) {
  const bool folds = !operands.empty() && std::ranges::all_of(operands, [](Value x) { return x->is_constant; });
  const Value result = named(type, '%' + std::to_string(results_++), folds);
  text.append(result->name).append(" = ");
  add(head, operands, tail);
  return result;
}

Value like(Value x, double number) {
  return x->listing->literal(
      x, is_float(x.dtype) ? std::bit_cast<std::int64_t>(number) : static_cast<std::int64_t>(number));
}

Value binary(std::string_view opcode, Value a, Value b) {
  const Value result = of_two(a, opcode, a, b);
  result->opcode = opcode;
  result->left = a;
  result->right = b;
  return result;
}

Value compare(std::string_view predicate, Value a, Value b) {
  return of_two({DType::boolean, a.lanes}, std::string(is_float(a.dtype) ? "fcmp " : "icmp ").append(predicate), a, b);
}

Value select(Value condition, Value a, Value b) { return a->listing->define(a, "select", {condition, a, b}); }

Value cast(std::string_view opcode, Value x, DType to) {
  const Type type{to, opcode == "bitcast" ? x.lanes * bits_of(x.dtype) / bits_of(to) : x.lanes};
  if (element_name(to) == element_name(x.dtype)) return {type, x.definition};
  return x->listing->define(type, opcode, {x}, " to " + to_string(type));
}

Value bitcast(Value x, DType to) { return cast("bitcast", x, to); }

Value call(Type result, std::string_view intrinsic, const Values& operands) {
  return operands[0]->listing->define(result, fmt::format("call {} @llvm.{}(", to_string(result), intrinsic), operands,
                                      ")");
}

Value splat(Value x, int lanes) { return x.lanes == lanes ? x : broadcast(x, lanes); }

Value extract(Value vector, int lane) {
  return vector->listing->define({vector.dtype}, "extractelement", {vector, vector->listing->literal({}, lane)});
}

Value insert(Value vector, Value x, int lane) {
  return x->listing->define(vector, "insertelement", {vector, x, x->listing->literal({}, lane)});
}

Value resize(Value vector, int lanes) {
  if (vector.lanes == lanes) return vector;
  std::vector<int> pattern = count_to(vector.lanes);
  pattern.resize(lanes, -1);
  return shuffle_vectors(vector, poison(*vector->listing, vector), listed(*vector->listing, DType::i32, pattern));
}

Value shuffle(Value a, Value b, std::vector<int> pattern) {
  const int lanes = std::max(a.lanes, b.lanes);
  for (int& lane : pattern) lane += lane < a.lanes ? 0 : lanes - a.lanes;
  for (Value* x : {&a, &b}) *x = x->form == Type::Form::vector ? resize(*x, lanes) : broadcast(*x, lanes);
  if (pattern.size() == 1) return extract(pattern[0] < lanes ? a : b, pattern[0] % lanes);
  return shuffle_vectors(a, b, listed(*a->listing, DType::i32, pattern));
}

Value iota(Listing& listing, int lanes) {
  if (lanes == 1) return listing.literal({}, 0);
  // A cast that changes nothing gives the list a short name.
  const Value numbers = listed(listing, DType::index, count_to(lanes));
  return listing.define(numbers, "bitcast", {numbers}, " to " + to_string(numbers));
}

Value by_registers(const Values& operands, int step, int filler, const std::function<Value(Values)>& compute) {
  const int lanes = operands[0].lanes;
  if (lanes == step) return compute(operands);
  Values pieces;
  for (int first = 0; first < lanes; first += step) {
    std::vector<int> pattern = count_to(step);
    for (int& lane : pattern) lane = first + lane < lanes ? first + lane : filler;
    Values parts = operands;
    for (Value& part : parts) part = shuffle(part, part, pattern);
    pieces.push_back(compute(std::move(parts)));
  }
  for (std::size_t gap = 1; gap < pieces.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < pieces.size(); i += 2 * gap) {
      pieces[i] = shuffle(pieces[i], pieces[i + gap], count_to(pieces[i].lanes + pieces[i + gap].lanes));
    }
  }
  return shuffle(pieces[0], pieces[0], count_to(lanes));
}

}  // namespace isomorph::llvm_ir
