#pragma once

#include <atomic>
#include <map>
#include <optional>

#include "import/facts.h"
#include "import/source.h"
#include "os/fork_safe.h"
#include "runtime/feeds.h"

namespace isomorph {

/// Plans the calls that feed overridable weights, so that new sizes and subsets of them compile nothing: one general
/// variant takes all those weights as inputs, and a call is given the model's own values for those that it leaves out.
///
/// Feeding a threshold should not unpack every matrix, so there may be a variant that takes only the small floats. To
/// stay within three compiles, it and the plain general variant exclude each other: the first to be needed is made.
class OverriddenWeights {
 public:
  struct Call {
    ImportFacts facts;
    std::vector<Feed> feeds;
  };

  /// `facts` and `signature` are the first variant's. All three must outlive it.
  OverriddenWeights(const ModelSource& source, const ImportFacts& facts, const Signature& signature)
      : source_(source), facts_(facts), signature_(signature) {}

  bool are_in(const Feeds& feeds) const;
  /// Whether a call that breaks an assumption is for the plain general variant. If not, it is for `plan`.
  bool allow_general() { return claim(Middle::general); }
  Call plan(std::span<const Feed> given);

 private:
  enum class Middle : std::uint8_t { open, general, small_weights };

  struct Weight {
    std::size_t rank;
    bool is_small;
    Tensor own;  ///< Unless it is small, only once a call has left it out.
  };
  using Weights = std::map<std::string, Weight, std::less<>>;

  bool claim(Middle wanted);
  /// Those that can be inputs without deciding the model's structure, or blocking it.
  Weights find_feedable() const;
  void load(const std::vector<std::string>& names);

  const ModelSource& source_;
  const ImportFacts& facts_;
  const Signature& signature_;
  std::atomic<Middle> middle_ = Middle::open;
  TurnMutex mutex_;
  std::optional<Weights> feedable_;
};

}  // namespace isomorph
