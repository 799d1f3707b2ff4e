#include "ops/library/offer.h"

#include "ir/dimensions.h"
#include "ops/control.h"
#include "ops/library/parts.h"

namespace isomorph {

constexpr std::string_view operand_names = "operands";

std::vector<Attr> LibraryFunction::arguments(const Attrs& attrs, std::span<const Term> operands) const {
  const auto refuse = [&](std::string_view fault) {
    fail({.code = ErrorCode::type_mismatch,
          .cause = fmt::format("library.{} {}", name, fault),
          .remedy = fmt::format("see help(isomorph.ir.library.{})", name)});
  };
  std::vector<std::string> owners;
  if (!operands.empty()) detail::read_argument(detail::find_attribute(attrs, operand_names), owners);
  if (owners.size() != operands.size()) refuse("needs a parameter's name for each operand");

  std::vector<Attr> found;
  std::size_t used = 0;
  for (const LibraryParameter& parameter : parameters) {
    std::optional<Attr> given;
    if (parameter.sort == "tensor" || parameter.sort == "list[tensor]") {
      Attr::List own;
      while (used < owners.size() && owners[used] == parameter.name) own.push_back({operands[used++]});
      if (!own.empty()) given = own.size() == 1 ? own[0] : Attr{own};
    } else if (const auto entry = std::ranges::find(attrs, parameter.name, &Attrs::value_type::first);
               entry != attrs.end()) {
      given = entry->second;
    }
    if (!given && !parameter.fallback) refuse(fmt::format("needs `{}`", parameter.name));
    found.push_back(given ? *given : *parameter.fallback);
    if (!parameter.accepts(found.back())) refuse(fmt::format("takes {} for `{}`", parameter.sort, parameter.name));
  }
  if (used < owners.size()) refuse(fmt::format("has no operand `{}` in that place", owners[used]));
  return found;
}

std::deque<LibraryFunction>& library_functions() {
  static std::deque<LibraryFunction> all;
  return all;
}

void detail::add_to_library(LibraryFunction function, bool has_effect, std::function<Value(const Attr*)> emit) {
  const LibraryFunction& kept = library_functions().emplace_back(std::move(function));
  OpDef def{.name = "library_" + kept.name, .has_effect = has_effect, .fields = {operand_names}};
  for (const LibraryParameter& parameter : kept.parameters) def.fields.emplace_back(parameter.name);
  def.body = [&kept, emit = std::move(emit)](const Attrs& attrs, std::span<const Value> operands) {
    std::vector<Term> terms;
    for (const Value& operand : operands) terms.push_back(operand.term());
    // The result must have the type that inference gave it, which assumes nothing.
    const AssumptionScope assumptions(false);
    return emit(kept.arguments(attrs, terms).data());
  };
  def.infer = [body = def.body](const Attrs& attrs, std::span<const Type> types) {
    const Builder scratch{Builder::Folder()};
    Values operands;
    for (const Type& type : types) operands.emplace_back(Term(Var{"operand", type}));
    // A size that the body reads from data becomes a symbol of the call's own.
    return map_readable_dimensions(make_block([&] { return Values{body(attrs, operands)}; }).types[0],
                                   [](const Expr& size) { return size.defined() ? size : symbol("size"); });
  };
  register_op(std::move(def));
}

std::vector<std::string> detail::enumerators_in(std::initializer_list<std::string_view> spellings) {
  std::vector<std::string> names;
  for (std::string_view spelling : spellings) {
    // It ends in "Enum::name]", or in "(Enum)7]".
    spelling.remove_prefix(spelling.find_last_of(":)") + 1);
    if (spelling[0] >= '0' && spelling[0] <= '9') break;
    names.emplace_back(spelling.substr(0, spelling.size() - 1));
  }
  return names;
}

Value detail::tuple_of(Values results) {
  for (Value& result : results) result = result ? result : Builder::current().tuple({});
  return Builder::current().tuple(results);
}

}  // namespace isomorph
