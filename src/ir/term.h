#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace isomorph {

/// What generic code knows of one kind of node.
struct NodeKind {
  std::string_view name;
};

template <class T>
inline constexpr NodeKind node_kind{T::kind_name};

/// The head of every node. The struct that follows it is the node's field list.
struct Node {
  explicit Node(const NodeKind* kind);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  const NodeKind* kind;
  std::uint64_t serial;  ///< Counts nodes in the order of their creation; never reused, unlike an address.
  mutable std::atomic<std::int64_t> references{1};
};

template <class T>
struct NodeOf final : Node {
  explicit NodeOf(T fields) : Node(&node_kind<T>), fields(std::move(fields)) {}
  T fields;
};

/// A handle, possibly empty, to an immutable node of the graph IR: an expression, a pattern or a type.
/// `==` is identity; `StructuralKey` is sameness. Freeing a deep term does not recurse.
class Term {
 public:
  Term() = default;
  template <class T>
    requires requires { T::kind_name; }
  Term(T fields) : node_(new NodeOf<T>(std::move(fields))) {}  // NOLINT(google-explicit-constructor)
  Term(const Term& other) noexcept : node_(other.node_) {
    if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Term(Term&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Term& operator=(Term other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Term() {
    if (node_ != nullptr) release(node_);
  }

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Term&) const = default;
  /// The identity, as a key for look-ups. Never order by it.
  const Node* node() const { return node_; }

  /// Null unless the node is a `T`.
  template <class T>
  const T* as() const {
    return node_ != nullptr && node_->kind == &node_kind<T> ? &static_cast<const NodeOf<T>*>(node_)->fields : nullptr;
  }

 private:
  static void release(const Node* node) noexcept;

  const Node* node_ = nullptr;
};

using Type = Term;

}  // namespace isomorph

/// By identity. Never iterate a table of terms.
template <>
struct std::hash<isomorph::Term> {
  std::size_t operator()(const isomorph::Term& term) const noexcept { return term ? term.node()->serial : 0; }
};
