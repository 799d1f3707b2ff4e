#include "runtime/object.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/corner.h"
#include "support/error.h"

namespace isomorph {

struct Object::Compound {
  Compound(Kind kind, std::vector<Object> fields, std::int64_t tag) : kind(kind), tag(tag), fields(std::move(fields)) {}
  Compound(const Compound&) = delete;
  Compound& operator=(const Compound&) = delete;

  /// The outermost destructor frees all that the others find, in a loop.
  ~Compound() {
    using Pending = std::vector<std::shared_ptr<Compound>>;
    static thread_local Pending* outermost = nullptr;
    Pending pending;
    Pending& queue = outermost != nullptr ? *outermost : pending;
    for (Object& field : fields) {
      if (field.compound_) queue.push_back(std::move(field.compound_));
    }
    if (pending.empty()) return;
    outermost = &pending;
    while (!pending.empty()) {
      const std::shared_ptr<Compound> last = std::move(pending.back());
      pending.pop_back();
    }
    outermost = nullptr;
  }

  Kind kind;
  std::int64_t tag;
  std::vector<Object> fields;
  Tensor gathered;  ///< Of a corner, which only one thread has at a time.

  // A sequence that was appended to is the first `length` fields of a store, which has room for more.
  std::shared_ptr<Compound> store;
  std::size_t length = 0;
  std::atomic<std::size_t> taken = 0;  ///< Of a store: the length of the longest sequence in it.
};

Object::Object(Tensor tensor) : tensor_(std::move(tensor)) {}

Object::Object(Kind kind, std::vector<Object> fields, std::int64_t tag) {
  if (kind != Kind::none) compound_ = std::make_shared<Compound>(kind, std::move(fields), tag);
}

Object::Kind Object::kind() const {
  if (tensor_) return Kind::tensor;
  return compound_ ? compound_->kind : Kind::none;
}

const Tensor& Object::tensor() const {
  if (!tensor_ && is_corner(*this)) {
    const Corner corner = corner_of(*this);
    if (!compound_->gathered)
      compound_->gathered = corner.shape == corner.whole.shape() ? corner.whole : corner.gather();
    return compound_->gathered;
  }
  if (!tensor_) {
    fail({.code = ErrorCode::type_mismatch,
          .cause = compound_ ? "a tensor was expected, but the value is of another kind"
                             : "a tensor was expected, but the value is an empty optional",
          .remedy = "check the values given to the model"});
  }
  return tensor_;
}

std::span<const Object> Object::fields() const {
  if (!compound_) return {};
  return compound_->store ? std::span(compound_->store->fields).first(compound_->length) : std::span(compound_->fields);
}

std::int64_t Object::tag() const { return compound_ ? compound_->tag : 0; }

void Object::assign(Object value) const {
  ensure(kind() == Kind::reference, "only a reference can be assigned");
  compound_->fields.front() = std::move(value);
}

Object Object::appended(Object element) const {
  ensure(kind() == Kind::sequence, "only a sequence can be appended to");
  const std::span<const Object> elements = fields();
  std::size_t length = elements.size();
  std::shared_ptr<Compound> store = compound_->store;
  if (!store || length == store->fields.size() || !store->taken.compare_exchange_strong(length, length + 1)) {
    store = std::make_shared<Compound>(Kind::sequence, std::vector<Object>(2 * elements.size() + 1), 0);
    std::ranges::copy(elements, store->fields.begin());
    store->taken = elements.size() + 1;
  }
  store->fields[elements.size()] = std::move(element);
  Object longer(Kind::sequence, {});
  longer.compound_->store = std::move(store);
  longer.compound_->length = elements.size() + 1;
  return longer;
}

}  // namespace isomorph
