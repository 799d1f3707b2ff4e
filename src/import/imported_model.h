#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/term.h"
#include "runtime/signature.h"
#include "support/error.h"

namespace isomorph {

/// An input or output of a model.
struct Port {
  std::string name;
  /// An ObjectType if the import stopped before it was known and the file does not say.
  Type type;
  /// Of a tensor, or of the tensors in a sequence or optional.
  std::optional<DType> dtype;
  /// As callers should see it, with the file's names; none if the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
};

/// One whose type says all.
Port port_of(std::string name, const Type& type);
ValueInfo info_of(const Port& port);

/// An input that decides the program's structure, such as axes fed at run time, or a tensor of unknown rank.
struct StructuralInput {
  enum class Fact : std::uint8_t {
    rank,   ///< Give it in `shapes`, with empty names.
    shape,  ///< Give its sizes in `shapes`.
    value,  ///< Give it in `constants`.
  };
  std::string name;
  Fact fact;
  std::string reason;  ///< Such as `ReduceSum "pool" takes its axes from it`.
};

/// What stops one node from being imported.
struct Blocker {
  Diagnostic problem;  ///< Its `where` is the node, such as `Conv "stem"`; or else the input, output or file at fault.
  std::string op;      ///< The node's operator, as the format names it; empty if no node is at fault.
};

/// For people to read: the nodes that lack the same thing share one.
std::vector<Diagnostic> messages_for(const std::vector<Blocker>& blockers);

struct ImportedModel {
  /// In normal form. `main` takes `inputs`, and returns the tuple of `outputs` or the only one. Empty if there are
  /// `blockers`, or if there are `structural_inputs`: then import again with those facts, which may ask for more.
  Term module;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Weights that a caller may feed. They are constants unless `shapes` names them.
  std::vector<Port> overridable;
  std::vector<StructuralInput> structural_inputs;
  std::vector<Blocker> blockers;
  std::vector<std::string> warnings;
  std::map<std::string, std::string> metadata;
  /// Whether every cast in the module is the author's, and none is part of an operator's formula.
  bool casts_are_explicit = false;
};

/// A module in normal form as a model: the inputs are the parameters of `main`, and a tuple result gives an output for
/// each field. The attribute `output_names` of `main` may name them.
ImportedModel model_of(const Term& module);

Signature signature_of(const ImportedModel& model);

}  // namespace isomorph
