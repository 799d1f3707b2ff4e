#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/term.h"
#include "runtime/tensor.h"
#include "support/error.h"

namespace isomorph {

/// A file of external data, or why it cannot be had.
struct ExternalFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::string path;
  std::optional<Diagnostic> problem;
};

/// The bytes of an ONNX file. Weights borrow them, and so keep `owner` alive.
struct OnnxSource {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::string path;                              ///< For messages; empty for a model in memory.
  std::map<std::string, ExternalFile> external;  ///< By the location that the model gives.
};

/// A size, or a name that stands for one. The empty name is an unknown size.
using OnnxDimension = std::variant<std::int64_t, std::string>;
using OnnxShape = std::vector<OnnxDimension>;

struct ImportOptions {
  /// Refines inputs' shapes. Naming an overridable initializer here makes it an input.
  std::map<std::string, OnnxShape> shapes;
  /// Inputs that are fixed now, and so are no parameters. Numbers are converted to the input's type.
  std::map<std::string, Tensor> constants;
  /// The values to return, if not the graph's outputs.
  std::vector<std::string> outputs;
  std::optional<std::int64_t> seed;
  /// The general variant assumes nothing, so it never fails with ErrorCode::broken_assumption.
  bool general = false;
  /// Reads an opset that is newer than we know as the newest known.
  bool newer_opsets = false;
};

/// An input or output of the model.
struct OnnxPort {
  std::string name;
  /// An ObjectType if the import stopped before it was known and the file does not say.
  Type type;
  /// Of a tensor, or of the tensors in a sequence or optional.
  std::optional<DType> dtype;
  /// As callers should see it, with the file's names; none if the rank is unknown.
  std::optional<OnnxShape> shape;
};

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

struct ImportedModel {
  /// In normal form. `main` takes `inputs` and returns the tuple of `outputs`. Empty if there are `blockers`, or if
  /// there are `structural_inputs`: then import again with those facts, which may ask for more.
  Term module;
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  /// Initializers that a caller may feed. They are constants unless `shapes` names them.
  std::vector<OnnxPort> overridable;
  std::vector<StructuralInput> structural_inputs;
  std::vector<Diagnostic> blockers;
  std::vector<std::string> warnings;

  std::vector<std::pair<std::string, std::string>> metadata;

  // What the file says of itself.
  std::string producer;
  std::string graph_name;
  std::string description;
  std::string domain;
  std::int64_t model_version = 0;
  std::int64_t ir_version = 0;
  std::map<std::string, std::int64_t> opsets;  ///< The default domain is "ai.onnx".
  std::map<std::string, std::int64_t> operator_counts;
  std::int64_t weight_count = 0;
  std::int64_t weight_bytes = 0;
};

/// Imports as much as it can, and lists what stops the rest. Only an unreadable file or a bad option is an Error.
ImportedModel inspect_onnx(const OnnxSource& source, const ImportOptions& options = {});
/// Likewise, but blockers are one Error that lists them all.
ImportedModel import_onnx(const OnnxSource& source, const ImportOptions& options = {});

/// What the model calls the files of its external data, without importing it.
std::set<std::string> external_locations_of(const OnnxSource& source);

/// The text of docs/operators.md.
std::string describe_onnx_operators();

}  // namespace isomorph
