// Programs in the IR itself: a module in memory, or its text.

#include "import/front_end.h"

#include <algorithm>

#include "frontends/ir/specialise.h"
#include "ir/node_list.h"
#include "ir/op.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "language/passes.h"
#include "ops/primitives/random.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

/// Only a byte order mark, white space and comments may come before the version line.
bool is_ir_text(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const auto skip_to = [&](std::size_t position) { start.remove_prefix(std::min(position, start.size())); };
  for (skip_to(start.find_first_not_of(" \t\r\n")); start.starts_with("//");
       skip_to(start.find_first_not_of(" \t\r\n")))
    skip_to(start.find('\n'));
  return start.starts_with("isomorph");
}

Term module_in(const SourceContent& source) {
  if (source.module) return source.module;
  return parse({reinterpret_cast<const char*>(source.bytes.data()), source.bytes.size()},
               source.path.empty() ? "<text>" : source.path);
}

/// The facts change `main`. So if the program itself refers to it, it gets another name, and a new `main` calls it.
Term with_unused_main(const Term& module) {
  std::string name = "main";
  while (module.as<Module>()->functions.contains(name)) name += '_';
  const Term renamed = map_terms(module, [&](const Term& term) -> Term {
    return is<GlobalVar>(term) && term.as<GlobalVar>()->name == "main" ? GlobalVar{name} : term;
  });
  if (renamed == module) return module;
  Module result = *renamed.as<Module>();
  Function main = *(result.functions[name] = result.functions.at("main")).as<Function>();
  main.body = Call{.callee = GlobalVar{name}, .args = main.params};
  result.functions["main"] = std::move(main);
  return normalize(result);
}

ImportedModel import_program(const SourceContent& source, const ImportFacts& facts) {
  const Term module = module_in(source);
  try {
    ImportedModel model = model_of(with_unused_main(normalize(module)));
    std::vector<std::string_view> inputs;
    for (const Port& input : model.inputs) inputs.push_back(input.name);
    expect_only_inputs(facts, inputs);
    if (!facts.outputs.empty() && !module.as<Module>()->functions.contains("main"))
      bad_option("outputs names values of main, which the module lacks", "leave it out, or name a function main");
    if (!facts.shapes.empty() || !facts.constants.empty())
      model = model_of(normalize(specialise_main(model.module, facts)));
    if (facts.seed) model.module = with_seed(model.module, *facts.seed);
    model.casts_are_explicit = true;
    return model;
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::interrupted || error.diagnostic().code == ErrorCode::bad_option) throw;
    return {.blockers = {{error.diagnostic()}}};
  }
}

ModelDescription describe_program(const SourceContent& source) {
  ModelDescription description{.producer = "isomorph", .format_version = 1};
  post_order_visit(module_in(source), [&](const Term& term) {
    if (const auto* call = term.as<Call>(); call != nullptr && call->op() != nullptr)
      ++description.operator_counts[std::string(call->op()->name)];
    if (const auto* constant = term.as<Constant>()) {
      description.weight_count += constant->tensor.count();
      if (constant->tensor.dtype() != DType::string) description.weight_bytes += std::ssize(constant->tensor.bytes());
    }
  });
  return description;
}

const bool registered = register_front_end(
    {.format = "IR", .recognises = is_ir_text, .import = import_program, .describe = describe_program});

}  // namespace
}  // namespace isomorph
