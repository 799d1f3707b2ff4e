#include "frontends/ir/specialise.h"

#include <fmt/core.h>

#include <algorithm>

#include "eval/fold.h"
#include "expr/analysis.h"
#include "import/imported_model.h"
#include "ir/dimensions.h"
#include "ir/functional.h"
#include "ir/traverse.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

/// What the facts make of the symbols of `main`.
class Sizes {
 public:
  void learn(const std::string& input, const Shape& declared, const std::vector<Dimension>& given) {
    for (std::size_t axis = 0; axis < declared.size(); ++axis) {
      const Expr& size = declared[axis];
      const auto* name = std::get_if<std::string>(&given[axis]);
      if (name != nullptr && *name == to_string(size)) continue;
      const Expr wanted = name != nullptr ? symbol(*name, size.bounds()) : Expr(std::get<std::int64_t>(given[axis]));
      if (size.is_symbol() && (*this)(size).same_as(size) && !provably(size != wanted))
        replacements_.emplace_back(size, wanted);
      demands_.push_back({input, size, wanted});
    }
  }

  void expect_consistent() const {
    for (const auto& [input, size, wanted] : demands_) {
      const Expr result = (*this)(size);
      if (wanted.is_symbol() ? !result.as_integer() : result.same_as(wanted)) continue;
      bad_option(fmt::format("the input \"{}\" is given the size {} for {}, which is {}", input, to_string(wanted),
                             to_string(size), result.same_as(size) ? "not free to be that" : to_string(result)),
                 "give each symbol one size in its range, where it stands alone; or change the types in the module");
    }
  }

  Expr operator()(const Expr& size) const { return substitute(size, replacements_); }

 private:
  struct Demand {
    std::string input;
    Expr size;
    Expr wanted;
  };

  Substitution replacements_;
  std::vector<Demand> demands_;
};

/// The node, with its own dimensions replaced.
Term resized(const Term& term, const Sizes& sizes) {
  const auto resize = [&](const Type& type) { return type ? map_dimensions(type, std::cref(sizes)) : type; };
  if (const auto* var = term.as<Var>()) return Var{var->name, resize(var->type)};
  if (term.as<Call>() != nullptr) {
    Call call = *term.as<Call>();
    call.attrs = map_dimensions(std::move(call.attrs), std::cref(sizes));
    std::ranges::transform(call.type_args, call.type_args.begin(), resize);
    return call;
  }
  if (term.as<Closure>() != nullptr) {
    Closure closure = *term.as<Closure>();
    std::ranges::transform(closure.sizes, closure.sizes.begin(), std::cref(sizes));
    return closure;
  }
  if (term.as<Function>() == nullptr) return term;
  Function function = *term.as<Function>();
  function.result_type = resize(function.result_type);
  std::ranges::transform(function.symbols, function.symbols.begin(), std::cref(sizes));
  std::erase_if(function.symbols, [](const Expr& size) { return !size.is_symbol(); });
  return function;
}

}  // namespace

Term specialise_main(const Term& module, const ImportFacts& facts) {
  Module result = *module.as<Module>();
  Function main = *result.functions.at("main").as<Function>();
  Sizes sizes;
  BoundedFolder folder;
  Builder builder(std::ref(folder));
  for (const Term& param : std::exchange(main.params, {})) {
    const auto& [name, type] = *param.as<Var>();
    const bool is_fixed = facts.constants.contains(name);
    if (!is_fixed) main.params.push_back(param);
    if (!is_fixed && !facts.shapes.contains(name)) continue;
    const TensorType* tensor = as_tensor(type);
    if (tensor == nullptr)
      bad_option(fmt::format("the input \"{}\" is no tensor", name), "leave it out of shapes and constants");
    if (!is_fixed) {
      sizes.learn(name, tensor->shape, refined_shape(port_of(name, type), facts.shapes.at(name)));
      continue;
    }
    const Value value = fixed_input(port_of(name, type), facts.constants.at(name));
    builder.append({param, value.term()});
    sizes.learn(name, tensor->shape, *port_of(name, value.type()).shape);
    if (const auto* index = type.as<IndexType>()) sizes.learn(name, {index->value}, {value.constant()->integer_at(0)});
  }
  sizes.expect_consistent();
  for (const Binding& binding : main.body.as<Let>()->bindings) builder.append(binding);
  main.body = builder.finish(Value(main.body.as<Let>()->body));
  result.functions["main"] = map_terms(main, [&](const Term& term) { return resized(term, sizes); });
  return result;
}

}  // namespace isomorph
