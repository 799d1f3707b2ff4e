#include <utility>

#include "ir/adt.h"
#include "ir/traverse.h"
#include "optimise/passes.h"

namespace isomorph {

Term remove_unused_functions(const Term& module) {
  Module result = as_module(module);
  if (!result.functions.contains("main") || result.functions.size() == 1) return module;
  std::map<std::string, Term> unreached = std::exchange(result.functions, {});
  for (std::vector<std::string> pending{"main"}; !pending.empty();) {
    auto entry = unreached.extract(pending.back());
    pending.pop_back();
    if (entry.empty()) continue;
    post_order_visit(entry.mapped(), [&](const Term& term) {
      if (const auto* global = term.as<GlobalVar>()) pending.push_back(global->name);
    });
    result.functions.insert(std::move(entry));
  }
  return result;
}

}  // namespace isomorph
