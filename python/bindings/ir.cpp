// Terms. One C++ class stands for them all; isomorph.ir derives a Python class for each kind, through reflection.

#include <fmt/core.h>

#include <unordered_map>

#include "bindings.h"

#include "ir/builder.h"
#include "ir/functional.h"
#include "ir/reflect.h"
#include "ops/library/offer.h"
#include "support/error.h"

namespace isomorph {
namespace {

using namespace nb::literals;

std::unordered_map<std::string_view, nb::handle>& node_classes() {
  static std::unordered_map<std::string_view, nb::handle> classes;
  return classes;
}

std::int64_t to_integer(nb::handle value) {
  std::int64_t integer = 0;
  if (!nb::try_cast(value, integer)) {
    fail({.code = ErrorCode::bad_input,
          .cause = fmt::format("{} is no integer of 64 bits", nb::repr(value).c_str()),
          .remedy = "use a smaller number"});
  }
  return integer;
}

Attr to_attr(nb::handle value);

Attr::List to_attr_list(nb::handle items) {
  const NestingGuard guard;
  Attr::List list;
  for (const nb::handle item : items) list.push_back(to_attr(item));
  return list;
}

Attr to_attr(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) return {};
  if (nb::isinstance<Term>(value)) return {nb::cast<Term>(value)};
  if (PyList_Check(object) || PyTuple_Check(object)) return {to_attr_list(value)};
  if (PyUnicode_Check(object) || PyBytes_Check(object)) return {from_text(value)};
  if (PyBool_Check(object)) return {object == Py_True};
  if (PyLong_Check(object)) return {to_integer(value)};
  if (PyFloat_Check(object)) return {nb::cast<double>(value)};
  if (nb::isinstance<Expr>(value)) return {nb::cast<Expr>(value)};
  if (PyDict_Check(object)) return {Term(Dict{to_attr_list(value), to_attr_list(value.attr("values")())})};
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (nb::isinstance(value, numpy.attr("dtype"))) return {from_numpy(value)};
  if (nb::isinstance(value, numpy.attr("ndarray"))) return {Term(Constant{to_tensor(value).copy()})};
  if (nb::isinstance(value, numpy.attr("number")) || nb::isinstance(value, numpy.attr("bool"))) {
    return to_attr(value.attr("item")());
  }
  fail({.code = ErrorCode::bad_input,
        .cause = fmt::format("the IR cannot hold a value of type {}", nb::inst_name(value).c_str()),
        .remedy = "use nodes, numbers, strings, data types, arrays, and lists and dicts of them"});
}

nb::object from_dimension(const Expr& dimension) {
  const auto size = dimension.dtype() == DType::index ? dimension.as_integer() : std::nullopt;
  return size ? nb::int_(*size) : nb::cast(dimension, nb::rv_policy::copy);
}

nb::object from_attr(const Attr& attr) {
  return std::visit(
      []<class T>(const T& value) -> nb::object {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nb::none();
        } else if constexpr (std::is_same_v<T, std::string>) {
          return to_text(value);
        } else if constexpr (std::is_same_v<T, DType>) {
          return to_numpy(value);
        } else if constexpr (std::is_same_v<T, Expr>) {
          return value.defined() ? from_dimension(value) : nb::none();
        } else if constexpr (std::is_same_v<T, Term>) {
          return to_node(value);
        } else if constexpr (std::is_same_v<T, Attr::List>) {
          return list_of(value, from_attr);
        } else {
          return nb::cast(value);
        }
      },
      attr.value);
}

/// Binds `Dim op other` and `other op Dim`, where the other is a Dim or an integer.
void bind_operator(nb::class_<Expr>& dim, const char* name, const char* reflected,
                   Expr (*apply)(const Expr&, const Expr&)) {
  dim.def(name, [apply](const Expr& a, const Expr& b) { return from_dimension(apply(a, b)); }, nb::is_operator());
  dim.def(name, [apply](const Expr& a, std::int64_t b) { return from_dimension(apply(a, b)); }, nb::is_operator());
  dim.def(reflected, [apply](const Expr& b, std::int64_t a) { return from_dimension(apply(a, b)); }, nb::is_operator());
}

void bind_dimension(nb::module_& module) {
  nb::class_<Expr> dim(module, "Dim", "A symbolic dimension: a symbol, or an integer expression of symbols.");
  dim.def(
         "__init__", [](Expr* self, const nb::str& name) { new (self) Expr(symbol(from_text(name))); }, "name"_a,
         "A new symbol, distinct from every other whatever its name.")
      .def("__eq__", &Expr::same_as, nb::is_operator())
      .def("__hash__", [](const Expr& self) { return std::hash<const ExprNode*>()(self.node()); })
      .def("__repr__", [](const Expr& self) { return to_text(to_string(self)); });
  bind_operator(dim, "__add__", "__radd__", operator+);
  bind_operator(dim, "__sub__", "__rsub__", operator-);
  bind_operator(dim, "__mul__", "__rmul__", operator*);
  bind_operator(dim, "__floordiv__", "__rfloordiv__", operator/);
  bind_operator(dim, "__mod__", "__rmod__", operator%);
}

void init_node(Term* self, const nb::str& kind, const nb::tuple& fields) {
  new (self) Term(make_node(kind.c_str(), to_attr_list(fields)));
}

void set_node_class(const nb::str& name, nb::handle node_class) {
  for (const std::string_view kind : node_kinds()) {
    if (kind == name.c_str()) node_classes()[kind] = node_class.inc_ref();
  }
}

/// Its name, its parameters, the length of its tuple, and what checks the arguments of a call.
nb::object describe_function(const LibraryFunction& function) {
  const auto describe = [](const LibraryParameter& parameter) {
    const nb::object defaults = parameter.fallback ? nb::make_tuple(from_attr(*parameter.fallback)) : nb::make_tuple();
    return nb::make_tuple(to_text(parameter.name), to_text(parameter.sort), defaults);
  };
  const auto check = [&function](const Term& term) {
    const auto* call = term.as<Call>();
    ensure(call != nullptr, "only a call has arguments");
    function.arguments(call->attrs, std::vector<Term>(call->args.size(), Var{}));
  };
  return nb::make_tuple(to_text(function.name), list_of(function.parameters, describe), function.result_count,
                        nb::cpp_function(check));
}

}  // namespace

nb::object to_node(const Term& term) {
  if (!term) return nb::none();
  if (node_classes().empty()) import_late("isomorph.ir");
  nb::object node = nb::inst_alloc(node_classes().at(term.node()->kind->name));
  new (nb::inst_ptr<Term>(node)) Term(term);
  nb::inst_mark_ready(node);
  return node;
}

void bind_ir(nb::module_& module) {
  bind_dimension(module);
  nb::class_<Term>(module, "Node")
      .def("__init__", init_node)
      .def("_field", [](const Term& self, const nb::str& name) { return from_attr(get_field(self, name.c_str())); })
      .def("_become", [](Term& self, const Term& other) { self = other; })
      .def("_address", [](const Term& self) { return reinterpret_cast<std::uintptr_t>(self.node()); });
  module.def("set_node_class", set_node_class);
  module.def("node_kinds", [] { return list_of(node_kinds(), to_text); });
  module.def("operator_names", [] { return list_of(all_ops(), [](const OpDef* op) { return to_text(op->name); }); });
  module.def("library_functions", [] { return list_of(library_functions(), describe_function); });
  module.def("constant_data", [](const Term& term) { return to_array(*Value(term).constant(), false); });
  module.def("dtype_named", [](const nb::str& name) {
    const auto dtype = parse_dtype(name.c_str());
    return dtype && *dtype != DType::index ? to_numpy(*dtype) : nb::none();
  });
}

}  // namespace isomorph
