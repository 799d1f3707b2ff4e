#pragma once

#include <set>

#include "import/facts.h"
#include "import/imported_model.h"
#include "import/outline.h"
#include "import/source.h"

namespace isomorph {

/// What a model says of itself, and what it is made of.
struct ModelDescription {
  /// A type in the format's own terms.
  struct DeclaredType {
    std::string_view kind;
    std::int64_t element_type;  ///< The format's number for it, or 0.
    std::vector<DeclaredType> content;
  };

  struct Axis {
    Dimension size;
    std::string meaning;  ///< Such as "DATA_BATCH"; mostly empty.
  };

  std::string producer;
  std::string graph_name;
  std::string domain;
  std::string text;
  std::string graph_text;
  std::int64_t model_version = 0;
  std::int64_t format_version = 0;
  std::map<std::string, std::int64_t> opsets;
  std::map<std::string, DeclaredType> port_types;
  std::map<std::string, std::vector<Axis>> input_axes;  ///< Of the tensors of known rank that a call must give.
  std::map<std::string, std::int64_t> operator_counts;
  std::int64_t weight_count = 0;
  std::int64_t weight_bytes = 0;
};

/// A format's files of one tensor, and its numbers for data types.
struct TensorFormat {
  /// The tensor, after its name, which may be empty.
  std::pair<std::string, Tensor> (*decode)(const SourceContent&);
  std::string (*encode)(std::string_view name, const Tensor&);
  DType (*dtype_numbered)(std::int64_t);
  std::int64_t (*number_of)(DType);
};

/// The reader of one format. It registers itself, and the rest of the compiler knows it only by this table.
struct FrontEnd {
  std::string_view format;
  /// By the start of a file. The one front end that lacks this gets whatever no other takes.
  bool (*recognises)(std::string_view start);
  /// Imports as much as it can, and lists what stops the rest. Only an unreadable file or a bad fact is an Error.
  ImportedModel (*import)(const SourceContent&, const ImportFacts&);
  /// The tensors in the content may lack their elements.
  ModelDescription (*describe)(const SourceContent&);

  // The rest may be left out.

  /// Whether a call may need another import: for a broken assumption, a structural input or an overridden weight.
  bool has_variants = false;
  /// Of the nodes that the outputs need. Without it, the nodes are the bindings of `main`, the values go by the names
  /// of their variables, `import` can ignore the fact `outputs`, and reproducers are IR text.
  Outline (*outline)(const SourceContent&, const std::vector<std::string>& outputs);
  std::string_view reproducer_suffix = ".ir";
  /// A file of `size` bytes without its large tensors' elements, made in one pass over its pieces.
  std::string (*skeleton_of)(std::size_t size, const std::function<std::span<const std::byte>()>& next_piece);
  /// What a skeleton calls the other files that the model needs.
  std::set<std::string> (*external_locations)(const std::string& skeleton);
  std::string (*list_operators)();
  TensorFormat tensors;
};

/// For the initialiser of a static variable.
bool register_front_end(const FrontEnd& front_end);
const FrontEnd& front_end_named(std::string_view format);
const FrontEnd& front_end_for(std::span<const std::byte> start);

// These take a source of any format, but no .iso file.

/// The model, or its blockers.
ImportedModel try_import(const ModelSource& source, const ImportFacts& facts = {});
/// Likewise, but blockers are one Error that lists them all.
ImportedModel import_model(const ModelSource& source, const ImportFacts& facts = {});
ModelDescription describe_model(const ModelSource& source);
/// The facts must name the outputs.
Outline outline_of(const ModelSource& source, const ImportFacts& facts);

}  // namespace isomorph
