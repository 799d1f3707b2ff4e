#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontends/onnx/scope.h"

namespace isomorph {

/// The model's inputs and outputs: as the file declares them, as the options refine them, and as `main` has them.
class Ports {
 public:
  /// Makes the parameters, and defines the inputs in `scope`.
  Ports(GraphScope& scope, ImportedModel& result);

  /// Adds an output to the result. `value` is empty if the import did not get that far.
  void add_output(std::string_view name, const Value& value);
  /// Throws if the file declares another element type for the value. Declared shapes are only hints.
  void expect_declared_dtype(std::string_view name, const Value& value) const;

  /// `main`, with this body.
  Function function(Term body) const { return {.params = params_, .body = std::move(body), .symbols = symbols_}; }

 private:
  void add_input(const ValueInfoProto& input, bool has_initializer);
  Value add_tensor_parameter(Port& port);
  Dimension dimension_to_show(const Expr& inferred, const Dimension* declared) const;

  GraphScope& scope_;
  ImportedModel& result_;
  std::vector<Term> params_;
  std::vector<Expr> symbols_;
  std::map<std::string, Expr> named_sizes_;
  std::unordered_map<std::string_view, const TypeProto*> declared_;
};

}  // namespace isomorph
