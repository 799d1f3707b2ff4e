"""Seeded random modules with every kind of node. They are closed, but mostly ill-typed.

A Plan describes a node by the fields of its C++ struct, so that it can be built many times, and changed.
"""

import operator
import random

import ml_dtypes
import numpy as np

from isomorph import ir
from isomorph.ir._node import Node

ODD_NAMES = ["", "x", "x", "x_1", "v0", "add", "if", "f32", "List", "in.1", 'a "b"\n', "é"]
DTYPES = [np.dtype(name) for name in ("float32", "float64", "int8", "uint64", "bool", "float16", ml_dtypes.bfloat16)]
SHARING_COUNTS = {"var", "type_var", "incomplete_type", "call", "let", "if", "loop", "match"}
SHARING_COUNTS |= {"ref_create", "ref_read", "ref_write"}
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv]


def node_classes(base=Node):
    found = {base._kind: base} if "_kind" in vars(base) else {}
    return found | {kind: cls for derived in base.__subclasses__() for kind, cls in node_classes(derived).items()}


CLASSES = node_classes()


class Plan:
    def __init__(self, kind, /, **fields):
        self.kind, self.fields = kind, fields


class Symbol:
    pass


class Size:
    def __init__(self, apply, left, right):
        self.apply, self.left, self.right = apply, left, right


def parts(value, seen=None):
    """Each Plan and Symbol in `value`, once."""
    seen = {} if seen is None else seen
    if isinstance(value, Plan | Symbol):
        if id(value) not in seen:
            seen[id(value)] = value
            parts(list(value.fields.values()) if isinstance(value, Plan) else [], seen)
    elif isinstance(value, list | tuple | Size):
        for item in [value.left, value.right] if isinstance(value, Size) else value:
            parts(item, seen)
    return list(seen.values())


def build(plan, seed=0):
    """The seed decides only what must not count: names, the ages of symbols, order in maps, and sharing of values."""
    rng, built = random.Random(seed), {}
    symbols = [part for part in parts(plan) if isinstance(part, Symbol)]
    for symbol in rng.sample(symbols, len(symbols)):
        built[symbol] = ir.Dim(rng.choice(ODD_NAMES))

    def make(value):
        if isinstance(value, list | tuple):
            return [make(item) for item in value]
        if isinstance(value, Size):
            return value.apply(make(value.left), make(value.right))
        if isinstance(value, Plan) and (value not in built or (value.kind not in SHARING_COUNTS and is_copied(value))):
            built[value] = make_node(value.kind, {name: make(field) for name, field in value.fields.items()})
        return built[value] if isinstance(value, Plan | Symbol) else value

    def is_copied(value):
        return value.kind != "function" and rng.random() < 0.5

    def make_node(kind, fields):
        if kind in ("var", "type_var"):
            fields["name"] = rng.choice(ODD_NAMES)
        if kind == "call":
            fields["origin"] = rng.choice(ODD_NAMES)
        if "attrs" in fields:
            rng.shuffle(fields["attrs"])
        if kind == "dict" and rng.random() < 0.5:
            fields = {name: items[::-1] for name, items in fields.items()}
        if kind == "let" and len(bindings := fields["bindings"]) > 1 and rng.random() < 0.5:
            return ir.Let.block(bindings[:1], ir.Let.block(bindings[1:], fields["body"]))
        return CLASSES[kind]._of(*fields.values())

    return make(plan)


class Scope:
    def __init__(self, *outer):
        self.vars, self.symbols, self.types, self.shared = map(list, outer or ((), (), (), ()))

    def inner(self):
        return Scope(self.vars, self.symbols, self.types, self.shared)


class Planner:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def some(self, make, least=0, most=2):
        return [make() for _ in range(self.rng.randint(least, most))]

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def dtype(self):
        return self.rng.choice(DTYPES)

    def name(self):
        return self.rng.choice(ODD_NAMES)

    def size(self, scope, depth=2):
        if depth and len(scope.symbols) > 1 and self.rng.random() < 0.5:
            apply = self.rng.choice(ARITHMETIC)
            right = self.rng.randint(2, 4) if apply is operator.floordiv else self.size(scope, depth - 1)
            return Size(apply, self.size(scope, depth - 1), right)
        return self.rng.choice([*scope.symbols, *scope.symbols, self.rng.randint(1, 5)])

    def bind_symbols(self, scope):
        symbols = self.some(Symbol)
        scope.symbols += symbols
        return symbols

    def bind_types(self, scope):
        params = self.some(lambda: Plan("type_var", name="", kind=self.rng.choice([0, 1, 2])))
        scope.types += params
        return params

    def bind_var(self, scope):
        scope.vars.append(Plan("var", name="", type=self.type(scope, 2) if self.rng.random() < 0.6 else None))
        return scope.vars[-1]

    def type(self, scope, depth):
        def inner():
            return self.type(scope, depth - 1)

        leaves = [
            lambda: Plan("tensor_type", dtype=self.dtype(), shape=self.some(lambda: self.size(scope), most=3)),
            lambda: Plan("tensor_type", dtype=self.dtype(), shape=[*scope.symbols[-2:], None]),
            lambda: Plan("index_type", value=self.size(scope)),
            lambda: Plan("map_type", key=self.dtype(), value=self.dtype()),
            lambda: self.rng.choice([*scope.types, Plan("object_type")]),
            self.type_name,
        ]
        compounds = [
            lambda: Plan("tuple_type", fields=self.some(inner)),
            lambda: Plan("sequence_type", dtype=self.dtype(), element=inner()),
            lambda: Plan("optional_type", element=inner()),
            lambda: Plan("ref_type", value=inner()),
            lambda: Plan("type_call", callee=self.type_name(), args=self.some(inner)),
            lambda: self.function_type(scope.inner(), depth - 1),
        ]
        return self.pick(*leaves, *(compounds if depth else []))

    def type_name(self):
        return Plan("global_type_var", name=self.name(), kind=self.rng.choice([5, 5, 6]))

    def function_type(self, scope, depth):
        def types():
            return self.some(lambda: self.type(scope, depth))

        def relation():
            named = Plan("env_func", name=self.name())
            return Plan("type_relation", relation=named, args=types(), input_count=1, attrs=self.attrs(scope))

        type_params, symbols = self.bind_types(scope), self.bind_symbols(scope)
        fields = {"params": types(), "result": self.type(scope, depth), "type_params": type_params}
        return Plan("func_type", **fields, constraints=self.some(relation), symbols=symbols)

    def constant(self):
        dtype, shape = self.dtype(), self.some(lambda: self.rng.randint(0, 3))
        raw = np.frombuffer(self.rng.randbytes(int(np.prod(shape)) * dtype.itemsize), np.uint8)
        return Plan("constant", tensor=(raw % 2 if dtype.kind == "b" else raw).view(dtype).reshape(shape))

    def attribute(self, scope):
        def dictionary():
            keys = ["k", 1, *self.rng.sample(scope.own, min(2, len(scope.own)))] if hasattr(scope, "own") else ["k", 1]
            keys[-1] = Plan("var_id", var=keys[-1]) if isinstance(keys[-1], Plan) else keys[-1]
            return Plan("dict", keys=keys, values=[self.rng.randint(0, 9) for _ in keys])

        scalars = [None, True, -(2**63), 1, 1.0, -0.0, 1e300, float("nan"), float("-inf"), self.name(), self.dtype()]
        return self.pick(
            lambda: self.rng.choice(scalars),
            lambda: [self.rng.choice(scalars), [self.size(scope)]],
            lambda: Plan("boxed", value=self.rng.randint(0, 9)),
            lambda: self.type(scope, 0),
            self.constant,
            dictionary,
        )

    def attrs(self, scope):
        names = self.rng.sample(["axis", "odd name", "type"], self.rng.choice([0, 0, 1, 2]))
        return [(name, self.attribute(scope)) for name in names]

    def constructor(self):
        return Plan("constructor", name=self.name(), fields=[], type_name=self.name())

    def expression(self, scope, depth):
        def inner():
            return self.expression(scope, depth - 1)

        leaves = [
            *[lambda: self.rng.choice([*scope.vars, *scope.shared] or [self.constant()])] * 4,
            lambda: Plan("operator", **{"def": self.rng.choice(["add", "nn.relu", "check"])}),
            lambda: Plan("global_var", name=self.name()),
            self.constant,
            self.constructor,
        ]
        if depth <= 0:
            return self.pick(*leaves)
        made = self.pick(
            lambda: self.call(scope, inner),
            lambda: Plan("tuple", fields=self.some(inner)),
            lambda: Plan("tuple_get_item", tuple=inner(), index=self.rng.randint(0, 3)),
            lambda: Plan("if", condition=inner(), then_branch=inner(), else_branch=inner()),
            lambda: Plan(
                "closure", function=inner(), sizes=self.some(lambda: self.size(scope)), captures=self.some(inner)
            ),
            lambda: Plan("ref_create", value=inner()),
            lambda: Plan("ref_read", ref=inner()),
            lambda: Plan("ref_write", ref=inner(), value=inner()),
            lambda: self.let(scope.inner(), depth - 1),
            lambda: self.function(scope.inner(), depth - 1),
            lambda: self.loop(scope.inner(), depth - 1),
            lambda: Plan(
                "match",
                value=inner(),
                clauses=self.some(lambda: self.clause(scope.inner(), depth - 1)),
                complete=self.rng.random() < 0.5,
            ),
        )
        scope.shared.append(made)
        return made

    def call(self, scope, inner):
        type_args = self.some(lambda: self.type(scope, 0), most=1)
        return Plan(
            "call", callee=inner(), args=self.some(inner), attrs=self.attrs(scope), type_args=type_args, origin=""
        )

    def let(self, scope, depth):
        def binding():
            if self.rng.random() < 0.2:
                var = self.bind_var(scope)
                return Plan("binding", var=var, value=self.function(scope.inner(), depth), symbols=[], checked=False)
            value, checked = self.expression(scope, depth), self.rng.random() < 0.4
            symbols = self.bind_symbols(scope) if checked else []
            return Plan("binding", var=self.bind_var(scope), value=value, symbols=symbols, checked=checked)

        return Plan("let", bindings=self.some(binding, 1, 3), body=self.expression(scope, depth))

    def function(self, scope, depth):
        type_params, symbols = self.bind_types(scope), self.bind_symbols(scope)
        params = self.some(lambda: self.bind_var(scope))
        result_type = self.type(scope, 1) if self.rng.random() < 0.5 else None
        own = scope.inner()
        own.own = params
        fields = {"params": params, "body": self.expression(scope, depth), "result_type": result_type}
        return Plan("function", **fields, type_params=type_params, attrs=self.attrs(own), symbols=symbols)

    def loop(self, scope, depth):
        initial, symbols = self.some(lambda: self.expression(scope, depth)), self.bind_symbols(scope)
        carried = self.some(lambda: self.bind_var(scope))
        return Plan("loop", initial=initial, symbols=symbols, carried=carried, body=self.expression(scope, depth))

    def pattern(self, scope, depth=2):
        def inner():
            return self.some(lambda: self.pattern(scope, depth - 1), most=depth)

        return self.pick(
            lambda: Plan("pattern_wildcard"),
            lambda: Plan("pattern_var", var=self.bind_var(scope)),
            lambda: Plan("pattern_tuple", patterns=inner()),
            lambda: Plan("pattern_constructor", constructor=self.constructor(), patterns=inner()),
        )

    def clause(self, scope, depth):
        return Plan("clause", pattern=self.pattern(scope), body=self.expression(scope, depth))

    def type_data(self, name):
        scope = Scope()
        params = self.bind_types(scope)
        forms = [
            Plan("constructor", name=form, fields=self.some(lambda: self.type(scope, 1)), type_name=name)
            for form in "AB"
        ]
        return Plan(
            "type_data", header=Plan("global_type_var", name=name, kind=5), type_params=params, constructors=forms
        )

    def module(self):
        functions = [(name, self.function(Scope(), 3)) for name in ("main", self.name())]
        name = self.name()
        return Plan("module", functions=functions, types=[(name, self.type_data(name))], attrs=self.attrs(Scope()))


def random_plan(seed):
    return Planner(seed).module()


def parse(text):
    """A module with the prelude, whose constructors the text may use by their short names."""
    module = ir.parse("isomorph 1 type List[A] { Cons(A, List[A]), Nil } type Option[A] { Some(A), None }\n" + text)
    module.import_prelude()
    return module
