#include "language/typing/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "ir/node_list.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "ops/broadcast.h"

namespace isomorph {
namespace {

using Urgency = Solver::Urgency;

/// The fields of two tuple types of one length; otherwise nulls.
std::pair<const std::vector<Type>*, const std::vector<Type>*> paired_fields(const Type& a, const Type& b) {
  const auto* left = a.as<TupleType>();
  const auto* right = b.as<TupleType>();
  if (left == nullptr || right == nullptr || left->fields.size() != right->fields.size()) return {};
  return {&left->fields, &right->fields};
}

bool are_alike(const TensorType* a, const TensorType* b) {
  return a != nullptr && b != nullptr && a->dtype == b->dtype && a->shape.size() == b->shape.size();
}

/// Whether `vague` is `precise` with some sizes undefined.
bool only_forgets_sizes(const Type& precise, const Type& vague) {
  if (const auto* tensor = vague.as<TensorType>(); are_alike(precise.as<TensorType>(), tensor)) {
    return std::ranges::equal(precise.as<TensorType>()->shape, tensor->shape, [](const Expr& size, const Expr& shown) {
      return !shown.defined() || shown.same_as(size);
    });
  }
  if (precise.node()->kind != vague.node()->kind || !is<TypeCall, TupleType, OptionalType>(vague))
    return same_type(precise, vague);
  return std::ranges::equal(children_of(precise), children_of(vague), only_forgets_sizes);
}

/// Whether a check at run time can tell a value of this type from others. Data, closures and references do not carry
/// theirs.
bool can_be_recognised(const Type& type) {
  if (is<TupleType, OptionalType>(type)) return std::ranges::all_of(children_of(type), can_be_recognised);
  return is<TensorType, IndexType, SequenceType, MapType, ObjectType>(type);
}

/// The importer gives `()` for the element of a sequence that has none.
bool is_empty_sequence(const Type& type) {
  const auto* sequence = type.as<SequenceType>();
  return sequence != nullptr && is<TupleType>(sequence->element) && children_of(sequence->element).empty();
}

bool leave_to_run_time(bool* needs_check) { return needs_check != nullptr && (*needs_check = true); }

bool fit_tensor(const TensorType& actual, const TensorType& expected, bool* needs_check) {
  return are_alike(&actual, &expected) &&
         std::ranges::equal(actual.shape, expected.shape, [&](const Expr& given, const Expr& wanted) {
           if (!wanted.defined() || given.same_as(wanted)) return true;
           return (!given.defined() || !provably(given != wanted)) && leave_to_run_time(needs_check);
         });
}

void read_sizes(const Type& param, const Type& arg, Substitution& sizes) {
  const auto read = [&](const Expr& wanted, const Expr& given) {
    for (auto& [symbol, size] : sizes) {
      if (symbol.same_as(wanted) && !size.defined()) size = given;
    }
  };
  if (const auto [params, args] = paired_fields(param, arg); params != nullptr) {
    for (std::size_t i = 0; i < params->size(); ++i) read_sizes((*params)[i], (*args)[i], sizes);
  } else if (is<IndexType>(param) && is<IndexType>(arg)) {
    read(param.as<IndexType>()->value, arg.as<IndexType>()->value);
  } else if (are_alike(as_tensor(param), as_tensor(arg))) {
    for (std::size_t axis = 0; axis < as_tensor(param)->shape.size(); ++axis)
      read(as_tensor(param)->shape[axis], as_tensor(arg)->shape[axis]);
  }
}

}  // namespace

bool TypeRules::may_hold_reference(const Type& type) const {
  bool found = false;
  std::unordered_set<std::string> seen;
  for (std::vector<Type> pending{type}; !pending.empty();) {
    const Type next = std::move(pending.back());
    pending.pop_back();
    post_order_visit(next, [&](const Type& part) {
      found = found || is<RefType>(part);
      if (!is<GlobalTypeVar>(part) || !seen.insert(part.as<GlobalTypeVar>()->name).second) return;
      for (const Term& constructor : find_type_data(module_, part.as<GlobalTypeVar>()->name).constructors) {
        pending.emplace_back(TupleType{constructor.as<Constructor>()->fields});
      }
    });
  }
  return found;
}

void TypeRules::fit(const Type& actual, const Type& expected, bool* needs_check) {
  solver_.add([=, this](Urgency urgency) -> Type {
    const Type given = solver_.resolve(actual);
    const Type wanted = solver_.resolve(expected);
    if (is<IncompleteType>(given) && !is<IncompleteType>(wanted) && urgency == Urgency::wait) return given;
    if (is<IncompleteType>(given) || is<IncompleteType>(wanted)) {
      solver_.unify(is<IndexType>(given) ? *as_tensor(given) : given, wanted);
    } else if (!fit_known(given, wanted, needs_check)) {
      solver_.mismatch(given, wanted);
    }
    return {};
  });
}

bool TypeRules::fit_known(const Type& actual, const Type& expected, bool* needs_check) {
  if (actual == expected || is<ObjectType>(expected)) return true;
  if (is<ObjectType>(actual)) return can_be_recognised(expected) && leave_to_run_time(needs_check);
  if (const TensorType* tensor = as_tensor(expected)) {
    if (as_tensor(actual) == nullptr || !fit_tensor(*as_tensor(actual), *tensor, needs_check)) return false;
    return !is<IndexType>(expected) || same_type(actual, expected) || leave_to_run_time(needs_check);
  }
  if (const auto [given, wanted] = paired_fields(actual, expected); given != nullptr) {
    for (std::size_t i = 0; i < given->size(); ++i) fit((*given)[i], (*wanted)[i], needs_check);
  } else if (const auto* optional = expected.as<OptionalType>()) {
    fit(is<OptionalType>(actual) ? actual.as<OptionalType>()->element : actual, optional->element);
  } else if (is<SequenceType>(actual) && is<SequenceType>(expected)) {
    if (is_empty_sequence(actual)) return true;
    if (actual.as<SequenceType>()->dtype != expected.as<SequenceType>()->dtype) return false;
    fit(actual.as<SequenceType>()->element, expected.as<SequenceType>()->element);
  } else if (const auto* function = expected.as<FuncType>(); function != nullptr && is<FuncType>(actual)) {
    if (actual.as<FuncType>()->params.size() != function->params.size()) return false;
    if (!solver_.unknown_in(actual) && same_type(actual, expected)) return true;
    // A function serves if calling it as `expected` allows gives what `expected` promises.
    apply(actual, {}, function->params,
          [this, promised = function->result](const Type& result) { fit(result, promised); });
  } else if (!only_forgets_sizes(actual, expected) || (!same_type(actual, expected) && may_hold_reference(actual))) {
    solver_.unify(actual, expected);
  }
  return true;
}

void TypeRules::may_fit(const Type& actual, const Type& expected) {
  solver_.add([=, this](Urgency urgency) -> Type {
    const Type given = solver_.resolve(actual);
    if (is<IncompleteType>(given) && urgency == Urgency::wait) return given;
    if (const auto [fields, wanted] = paired_fields(given, expected); fields != nullptr) {
      for (std::size_t i = 0; i < fields->size(); ++i) may_fit((*fields)[i], (*wanted)[i]);
    } else if (is<OptionalType>(given) && !is<OptionalType>(expected)) {
      may_fit(given.as<OptionalType>()->element, expected);
    } else if (is<IncompleteType>(given) && as_tensor(expected) != nullptr) {
      solver_.unify(given, ObjectType{});
    } else {
      fit(given, expected, &checked_at_entry_);
    }
    return {};
  });
}

Type TypeRules::join(const Type& a, const Type& b) {
  const Type joined = IncompleteType{};
  solver_.add([=, this](Urgency urgency) -> Type {
    for (const Type& type : {a, b}) {
      if (Type unknown = solver_.unknown_near_top(type); unknown && urgency == Urgency::wait) return unknown;
    }
    solver_.unify(join_known(solver_.resolve(a), solver_.resolve(b)), joined);
    return {};
  });
  return joined;
}

Type TypeRules::join_known(const Type& a, const Type& b) {
  if (a == b || is<ObjectType>(a) || (is<SequenceType>(a) && is_empty_sequence(b))) return a;
  if (is<ObjectType>(b) || (is<SequenceType>(b) && is_empty_sequence(a))) return b;
  if (are_alike(as_tensor(a), as_tensor(b))) {
    TensorType joined = *as_tensor(a);
    for (std::size_t axis = 0; axis < joined.shape.size(); ++axis) {
      if (!joined.shape[axis].same_as(as_tensor(b)->shape[axis])) joined.shape[axis] = {};
    }
    return joined;
  }
  if (const auto [left, right] = paired_fields(a, b); left != nullptr) {
    TupleType joined;
    for (std::size_t i = 0; i < left->size(); ++i) joined.fields.push_back(join_known((*left)[i], (*right)[i]));
    return joined;
  }
  if (is<OptionalType>(a) || is<OptionalType>(b)) {
    const auto content = [](const Type& type) {
      return is<OptionalType>(type) ? type.as<OptionalType>()->element : type;
    };
    return OptionalType{join_known(content(a), content(b))};
  }
  if (const auto *left = a.as<SequenceType>(), *right = b.as<SequenceType>();
      left != nullptr && right != nullptr && left->dtype == right->dtype) {
    const bool are_related =
        are_alike(as_tensor(left->element), as_tensor(right->element)) || same_type(left->element, right->element);
    return SequenceType{left->dtype, are_related ? join_known(left->element, right->element) : ObjectType{}};
  }
  if (as_tensor(a) != nullptr && as_tensor(b) != nullptr) {
    ill_typed(fmt::format("one branch gives {}, but another gives {}", solver_.show(a), solver_.show(b)),
              "give all branches one data type and rank");
  }
  solver_.unify(b, a);
  return a;
}

Type TypeRules::refine(const Type& declared, const Type& actual) {
  if (const auto [fields, given] = paired_fields(declared, actual); fields != nullptr) {
    std::vector<Type> refined;
    for (std::size_t i = 0; i < fields->size(); ++i) refined.push_back(refine((*fields)[i], (*given)[i]));
    return with_children(declared, refined);
  }
  if (!are_alike(declared.as<TensorType>(), as_tensor(actual))) return declared;
  TensorType refined = *declared.as<TensorType>();
  for (std::size_t axis = 0; axis < refined.shape.size(); ++axis) {
    if (!refined.shape[axis].defined()) refined.shape[axis] = as_tensor(actual)->shape[axis];
  }
  return refined;
}

void TypeRules::apply(const Type& callee, std::vector<Type> type_args, std::vector<Type> args, Receiver receive,
                      bool checks_at_entry) {
  solver_.add([this, callee, type_args = std::move(type_args), args = std::move(args), receive = std::move(receive),
               checks_at_entry](Urgency urgency) -> Type {
    if (const Type unknown = solver_.head(callee); is<IncompleteType>(unknown)) {
      if (urgency == Urgency::wait) return unknown;
      solver_.unify(unknown, FuncType{args, IncompleteType{}});
    }
    const Type resolved = solver_.resolve(callee);
    const auto* function = resolved.as<FuncType>();
    if (function == nullptr)
      ill_typed(fmt::format("a value of type {} is called", solver_.show(resolved)), "call only functions");
    if (function->params.size() != args.size()) {
      ill_typed(fmt::format("{} takes {} arguments, but has {}", solver_.show(resolved), function->params.size(),
                            args.size()),
                "pass one argument for each parameter");
    }
    if (Type unknown = unknown_argument(*function, args); unknown && urgency != Urgency::insist) return unknown;
    deliver(*function, pass(*function, type_args, args, checks_at_entry), receive);
    return {};
  });
}

void TypeRules::apply_partly(const Type& callee, const std::vector<Type>& args, const Receiver& receive) {
  solver_.add([=, this](Urgency urgency) -> Type {
    FuncType function = *solver_.resolve(callee).as<FuncType>();
    if (args.size() > function.params.size())
      ill_typed("a closure captures more than its function takes", "capture fewer values");
    for (const Type& unknown : {unknown_argument(function, args), solver_.unknown_in(callee)}) {
      if (unknown && urgency != Urgency::insist) return unknown;
    }
    Instance instance = pass(function, {}, args, true);
    // What the captures do not decide is left to each call.
    std::erase_if(instance.sizes, [](const auto& entry) { return !entry.second.defined(); });
    std::erase_if(function.type_params, [&](const Type& param) {
      if (!is<IncompleteType>(solver_.head(instance.types.at(param)))) return true;
      instance.types.erase(param);
      return false;
    });
    std::erase_if(function.symbols, [&](const Expr& symbol) {
      return std::ranges::any_of(instance.sizes, [&](const auto& entry) { return entry.first.same_as(symbol); });
    });
    function.params.erase(function.params.begin(), function.params.begin() + std::ssize(args));
    receive(substitute(function, instance.types, instance.sizes));
    return {};
  });
}

/// The sizes of arguments must be known before symbols can be read from them.
Type TypeRules::unknown_argument(const FuncType& function, const std::vector<Type>& args) {
  for (std::size_t i = 0; i < args.size() && !function.symbols.empty(); ++i) {
    if (as_tensor(function.params[i]) == nullptr && !is<TupleType>(function.params[i])) continue;
    if (Type unknown = solver_.unknown_near_top(args[i])) return unknown;
  }
  return {};
}

TypeRules::Instance TypeRules::pass(const FuncType& function, const std::vector<Type>& type_args,
                                    const std::vector<Type>& args, bool checks_at_entry) {
  if (!type_args.empty() && type_args.size() != function.type_params.size()) {
    ill_typed(fmt::format("the callee has {} type parameters, but gets {} type arguments", function.type_params.size(),
                          type_args.size()),
              "give all type arguments, or none");
  }
  Instance instance;
  for (std::size_t i = 0; i < function.type_params.size(); ++i) {
    instance.types.emplace(function.type_params[i], type_args.empty() ? IncompleteType{} : type_args[i]);
  }
  for (const Expr& symbol : function.symbols) instance.sizes.emplace_back(symbol, Expr());
  for (std::size_t i = 0; i < args.size(); ++i)
    read_sizes(function.params[i], solver_.resolve(args[i]), instance.sizes);

  // A bare type variable comes last, so that in Cons(x, xs) the list decides it, which may admit more than x's type.
  // No function checks an argument against one.
  for (const bool is_bare : {false, true}) {
    for (std::size_t i = 0; i < args.size(); ++i) {
      if (is<TypeVar>(function.params[i]) != is_bare) continue;
      const bool is_checked = checks_at_entry && free_variables(function.params[i]).type_vars.empty();
      fit(args[i], substitute(function.params[i], instance.types, instance.sizes),
          is_checked ? &checked_at_entry_ : nullptr);
    }
  }
  for (const Type& constraint : function.constraints) relate(substitute(constraint, instance.types, instance.sizes));
  return instance;
}

void TypeRules::deliver(const FuncType& function, const Instance& instance, const Receiver& receive) {
  const bool is_generic = !function.type_params.empty() || !function.symbols.empty();
  solver_.add([=, this, declared = function.result](Urgency urgency) -> Type {
    // What is still unknown may turn out to mention the callee's own type parameters and symbols.
    if (Type unknown = solver_.unknown_in(declared); unknown && is_generic && urgency != Urgency::insist)
      return unknown;
    const Type result = substitute(solver_.resolve(declared), instance.types, instance.sizes);
    if (Type unknown = solver_.unknown_near_top(result); unknown && urgency == Urgency::wait) return unknown;
    receive(solver_.resolve(result));
    return {};
  });
}

void TypeRules::relate(const Type& constraint) {
  const auto* relation = constraint.as<TypeRelation>();
  const std::string name =
      relation != nullptr && is<EnvFunc>(relation->relation) ? relation->relation.as<EnvFunc>()->name : "";
  if (name == "identity") {
    for (const Type& arg : relation->args) solver_.unify(arg, relation->args.front());
    return;
  }
  if (name != "broadcast" || relation->args.size() != 3) {
    ill_typed(fmt::format("the constraint {} is not known", solver_.show(constraint)),
              "use broadcast(A, B -> C) or identity(A -> B)");
  }
  solver_.add([this, args = relation->args](Urgency /*urgency*/) -> Type {
    const std::array operands{solver_.resolve(args[0]), solver_.resolve(args[1])};
    std::vector<Shape> shapes;
    for (const Type& operand : operands) {
      if (is<IncompleteType>(operand)) return operand;
      const TensorType* tensor = as_tensor(operand);
      if (tensor == nullptr || tensor->dtype != as_tensor(operands[0])->dtype ||
          !std::ranges::all_of(tensor->shape, &Expr::defined)) {
        ill_typed(fmt::format("{} and {} cannot be broadcast together", solver_.show(args[0]), solver_.show(args[1])),
                  "pass tensors of one data type and of known shapes");
      }
      shapes.push_back(tensor->shape);
    }
    solver_.unify(TensorType{as_tensor(operands[0])->dtype, elementwise_shape(shapes)}, args[2]);
    return {};
  });
}

}  // namespace isomorph
