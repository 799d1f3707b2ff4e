#pragma once

#include <list>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frontends/onnx/proto.h"
#include "ir/builder.h"

namespace isomorph {

class GraphScope;

/// The nodes of a graph in the order of their import, and how far that has come.
class Agenda {
 public:
  Agenda(std::vector<const NodeProto*> nodes, std::vector<std::string_view> results);

  /// The next node becomes the current one.
  void advance() { ++started_; }
  /// By a node after the current one.
  bool is_read_later(std::string_view name) { return use_of(name).last_reader > started_; }
  /// By the current node, a later one, or as a result.
  bool is_needed(std::string_view name, bool current_is_done);

 private:
  struct Use {
    std::size_t last_reader = 0;  ///< Counted from 1.
    bool is_result = false;
  };

  Use use_of(std::string_view name);

  std::vector<const NodeProto*> nodes_;
  std::vector<std::string_view> results_;
  std::size_t started_ = 0;
  std::unordered_map<std::string_view, Use> uses_;  ///< Made when first asked for, which most graphs never do.
};

/// Places the nodes of one scope. A node that reads a value with outcomes (see ops/outcomes.h) starts a *stretch*: a
/// fork, in each arm of which it is imported. The nodes that read its results follow it there, and all others stay
/// outside. The stretch ends as soon as the values that are yet to be read agree in all arms.
class Stretches {
 public:
  Stretches(GraphScope& scope, std::shared_ptr<Agenda> agenda);
  Stretches(const Stretches&) = delete;
  Stretches& operator=(const Stretches&) = delete;
  ~Stretches();

  Agenda& agenda() const { return *agenda_; }

  /// Imports the agenda's current node.
  void place(const NodeProto& node);
  /// Afterwards, the scope has a value for each name that is still needed.
  void end_all(bool current_is_done = true);
  /// The scope's value, or the one that it has in some arm.
  Value sample(std::string_view name) const;

 private:
  struct Stretch;

  std::vector<Stretch*> holders_of(const std::vector<std::string_view>& names) const;
  void settle(std::string_view name);
  bool has_many_choices(const NodeProto& node) const;
  Stretch* stretch_for_inputs(const NodeProto& node);
  void extend(Stretch& stretch, const NodeProto& node, const std::vector<std::string_view>& read);
  void end(Stretch& stretch, bool current_is_done);

  GraphScope& scope_;
  std::shared_ptr<Agenda> agenda_;
  std::list<Stretch> open_;
  std::unordered_map<std::string_view, Stretch*> holders_;
  std::vector<std::string_view> settled_;  ///< The names that this scope has given one of their outcomes.
};

}  // namespace isomorph
