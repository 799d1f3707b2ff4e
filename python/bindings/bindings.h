#pragma once

#include "driver/options.h"
#include "values.h"
#include "verify/random_inputs.h"

namespace isomorph {

void bind_model(nb::module_& module);
void bind_description(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_check(nb::module_& module);
void bind_ir(nb::module_& module);
void bind_passes(nb::module_& module);

/// Adds 1 to the float operations of each node at which that rewrite fires.
UserPass planted_fault(const std::string& rewrite);

/// Each as the type of the port of its name suggests.
NamedValues to_named_values(const nb::dict& values, std::span<const ValueInfo> ports);

/// An instance of the class in `isomorph.ir` for the term's kind, or None for an empty term.
nb::object to_node(const Term& term);

/// Gives `work()`, which other Python threads run beside.
auto without_gil(auto&& work) {
  const nb::gil_scoped_release released;
  return work();
}

}  // namespace isomorph
