#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/signature.h"

namespace isomorph {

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
  std::map<std::string, Tensor> constants;  ///< Beside the model's own weights.
};

/// The nodes of a model's main graph by their names alone, for cutting pieces out of it.
struct Outline {
  struct Node {
    std::string description;         ///< As a call's origin gives it.
    std::vector<std::string> inner;  ///< The descriptions of the nodes in its subgraphs.
    std::vector<std::string> reads;
    std::vector<std::string> writes;
    /// Its values are neither compared nor fed: weights alone decide them, or they are functions or the like.
    bool is_internal;
  };

  std::vector<Node> nodes;  ///< Each after those that it reads.
  /// Gives the content of a model's file, which holds its weights itself.
  std::function<std::string(const Excerpt&)> write;
};

}  // namespace isomorph
