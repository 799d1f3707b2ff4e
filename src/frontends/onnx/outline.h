#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "frontends/onnx/import.h"
#include "runtime/signature.h"

namespace isomorph {

struct ModelProto;

/// An input or output of an excerpt. The example says whatever `info` leaves open.
struct ExcerptPort {
  ValueInfo info;
  Object example;
};

/// Some nodes of a model, as a model of their own.
struct Excerpt {
  std::vector<std::size_t> nodes;  ///< Ascending positions in the outline.
  std::vector<ExcerptPort> inputs;
  std::vector<ExcerptPort> outputs;
  std::map<std::string, Tensor> constants;  ///< Beside the model's own initializers.
};

/// The nodes of a model's main graph by their names alone, for cutting pieces out of it.
class OnnxOutline {
 public:
  struct Node {
    std::string description;         ///< As a call's origin gives it.
    std::vector<std::string> inner;  ///< The descriptions of the nodes in its subgraphs.
    std::vector<std::string> reads;
    std::vector<std::string> writes;
    bool is_constant;  ///< Whether initializers alone decide it.
    std::size_t position_in_file;
  };

  /// Of the nodes that `outputs` need, each after those that it reads.
  OnnxOutline(OnnxSource source, const std::vector<std::string>& outputs);

  const std::vector<Node>& nodes() const { return nodes_; }
  /// An ONNX file, which holds its weights itself.
  std::string write(const Excerpt& excerpt) const;

 private:
  OnnxSource source_;
  std::shared_ptr<const ModelProto> model_;
  std::vector<Node> nodes_;
};

}  // namespace isomorph
