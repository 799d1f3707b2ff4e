// Functions on terms: identity, text, analyses and passes.

#include "optimise/passes.h"
#include "bindings.h"
#include "driver/pipeline.h"
#include "eval/interpreter.h"
#include "ir/adt.h"
#include "ir/prelude.h"
#include "ir/rewrite_log.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "language/passes.h"
#include "schedule/fusion.h"
#include "support/error.h"

namespace isomorph {
namespace {

template <class T>
const T& expect(const Term& term) {
  if (term.as<T>() == nullptr) {
    fail({.code = ErrorCode::bad_input,
          .cause = "this is a " + std::string(term.node()->kind->name),
          .remedy = "pass a " + std::string(T::kind_name)});
  }
  return *term.as<T>();
}

/// A copy of the handle, which stays as it is while other threads change the Python object.
Term module_of(const Term& term) {
  expect<Module>(term);
  return term;
}

void bind_identity(nb::module_& module) {
  module.def("structural_equal", [](const Term& a, const Term& b, bool map_free_vars, bool skip_tensor_content) {
    return structural_equal(a, b, {map_free_vars, skip_tensor_content});
  });
  module.def("structural_hash", [](const Term& term, bool map_free_vars, bool skip_tensor_content) {
    return StructuralKey(term, {map_free_vars, skip_tensor_content}).hash();
  });
  module.def("first_mismatch", [](const Term& a, const Term& b, bool map_free_vars, bool skip_tensor_content) {
    const auto found = first_mismatch(a, b, {map_free_vars, skip_tensor_content});
    return found ? nb::make_tuple(to_text(found->report), to_text(found->left_path), to_text(found->right_path))
                 : nb::object(nb::none());
  });
  module.def("force_hash_collisions", force_hash_collisions);
  module.def("print", [](const Term& term, bool elide_tensors) { return to_text(print(term, {elide_tensors})); });
  module.def("parse",
             [](nb::handle text, nb::handle name) { return to_node(parse(from_text(text), from_text(name))); });
}

void bind_analyses(nb::module_& module) {
  module.def("post_order_visit", [](const Term& term, nb::handle visit) {
    post_order_visit(term, [&](const Term& node) { visit(to_node(node)); });
  });
  module.def("map_terms", [](const Term& term, nb::handle transform) {
    return to_node(map_terms(term, [&](const Term& node) { return nb::cast<Term>(transform(to_node(node))); }));
  });
  module.def("free_variables", [](const Term& term) {
    const auto [vars, symbols, type_vars] = free_variables(term);
    const auto to_dim = [](const Expr& symbol) { return nb::cast(symbol, nb::rv_policy::copy); };
    return nb::make_tuple(list_of(vars, to_node), list_of(symbols, to_dim), list_of(type_vars, to_node));
  });
  module.def("unmatched_cases", [](const Term& match, const Term& definitions) {
    return list_of(unmatched_cases(expect<Match>(match), expect<Module>(definitions)), to_node);
  });
  module.def("infer_type", [](const Term& expression, const Term& definitions) {
    return to_node(infer_type(expression, module_of(definitions)));
  });
  module.def("verify", [](const Term& term) { verify(module_of(term)); });
  module.def("extract_fused_functions", [](const Term& term) {
    nb::dict functions;
    for (const auto& [hash, function] : extract_fused_functions(module_of(term))) {
      functions[nb::int_(hash)] = to_node(function);
    }
    return functions;
  });
  module.def("evaluate", [](const Term& term, const nb::tuple& values) {
    const Term program = module_of(term);
    const Object arguments = detached(to_object(values));
    return to_python(without_gil([&] { return interpret(normalize(program), arguments.fields()); }), false);
  });
}

void bind_pass(nb::module_& module, const char* name, Term (*pass)(const Term&)) {
  module.def(name, [pass](const Term& term) {
    const Term program = module_of(term);
    return to_node(without_gil([&] { return pass(program); }));
  });
}

/// The stages of the pipeline, one at a time, for their text tests.
void bind_stages(nb::module_& module) {
  module.def("pass_names", [] { return list_of(pass_names(), to_text); });
  module.def("run_pass", [](nb::handle name, const Term& term, const CompileOptions& options) {
    const RewriteScope scope(options.rewrites.get());
    return to_node(run_pass(from_text(name), module_of(term), options));
  });
  module.def("print_plan", [](const Term& term, const CompileOptions& options) {
    const RewriteScope scope(options.rewrites.get());
    return to_text(to_string(plan_module(module_of(term), plan_options(options))));
  });
}

}  // namespace

void bind_passes(nb::module_& module) {
  bind_identity(module);
  bind_analyses(module);
  bind_stages(module);
  bind_pass(module, "with_prelude", with_prelude);
  bind_pass(module, "infer_types", infer_types);
  bind_pass(module, "normalize", normalize);
  bind_pass(module, "inline_composites", inline_composites);
  bind_pass(module, "fold_constants", fold_constants);
  bind_pass(module, "merge_common_subexpressions", merge_common_subexpressions);
  bind_pass(module, "remove_dead_code", remove_dead_code);
  bind_pass(module, "remove_unused_functions", remove_unused_functions);
  bind_pass(module, "simplify_graph", simplify_graph);
  bind_pass(module, "lift_lambdas", lift_lambdas);
}

}  // namespace isomorph
