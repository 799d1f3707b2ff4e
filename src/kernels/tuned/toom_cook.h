#pragma once

#include <cstdint>
#include <vector>

#include "expr/expr.h"

namespace isomorph {

/// A way to get `outputs` neighbouring results of a one-dimensional correlation from few products:
/// results = output(input(window) * weights), where each weight is a combination of the taps.
/// A strided or long correlation is a sum of phases: short, unstrided ones.
class ToomCook {
 public:
  ToomCook(int outputs, int taps, int stride);

  int outputs() const { return outputs_; }
  int inputs() const { return inputs_; }
  int products() const { return static_cast<int>(weight_of_.size()); }

  /// For each distinct weight, its factor for each tap.
  const std::vector<std::vector<double>>& weights() const { return weights_; }
  /// Which of the weights a product takes, as a formula of the product's number.
  Expr weight_of(const Expr& product) const;

  std::vector<Expr> input(const std::vector<Expr>& window) const;
  std::vector<Expr> output(const std::vector<Expr>& products) const;

 private:
  struct Phase {
    int first_tap;
    int taps;
  };

  int points(const Phase& phase) const { return outputs_ + phase.taps - 1; }

  int outputs_;
  int stride_;
  int inputs_;
  std::vector<Phase> phases_;
  std::vector<std::vector<double>> weights_;
  std::vector<std::int64_t> weight_of_;
};

}  // namespace isomorph
