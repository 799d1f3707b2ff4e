"""Reads a Python function's source as an IR function.

Statements are read here. Python itself evaluates each expression, to a tree of calls, which is then flattened into one
binding for each call: so a nested call and the same steps written one by one give the same IR.
"""

import ast
import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Any

from isomorph import ir
from isomorph._error import Error, error
from isomorph.transform import infer_types


class SymbolDeclaration:
    """Becomes the symbol of the name that it is assigned to."""


class FunctionAttributes(dict[str, object]):
    """As a statement, sets attributes of the enclosing function."""


def as_type(annotation: Any) -> ir.Type:
    """`R.Object` and `R.Tuple` may be written with or without parentheses."""
    made = annotation() if callable(annotation) and not isinstance(annotation, ir.Node) else annotation
    if not isinstance(made, ir.Type):
        raise error("syntax", f"{made!r} is no type", 'write a type such as R.Tensor((2, 3), "float32")')
    return made


def holds_expressions(value: object) -> bool:
    return isinstance(value, ir.Expr) or (isinstance(value, tuple | list) and any(map(holds_expressions, value)))


@dataclass
class Block:
    """The body of a function, or a branch."""

    file: str
    names: dict[str, Any]
    symbols: set[ir.Dim] = field(default_factory=set)
    bound: dict[ir.Expr, ir.Var] = field(default_factory=dict)
    """The variable of each call, and of each outside function, that was met."""
    bindings: list[ir.Binding] = field(default_factory=list)
    attrs: dict[str, object] = field(default_factory=dict)
    last_name: str | None = None
    result: ir.Expr | None = None

    def nested(self) -> "Block":
        return Block(self.file, dict(self.names), set(self.symbols), dict(self.bound))

    def evaluate(self, expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), self.file, "eval"), self.names)

    def close(self, result: ir.Expr) -> ir.Expr:
        return ir.Let.block(self.bindings, result) if self.bindings else result

    @contextmanager
    def placing_errors(self, statement: ast.stmt) -> Iterator[None]:
        try:
            yield
        except Error as raised:
            raised.add_note(f"  at {self.file}:{statement.lineno}")
            raise

    def atom(self, value: Any) -> ir.Expr:
        """Binds every computation in `value`."""
        match value:
            case tuple() | list() | ir.Tuple():
                return ir.Tuple([self.atom(item) for item in value])
            case ir.Var() | ir.Constant() | ir.GlobalVar() | ir.Op() | ir.Constructor():
                return value
            case ir.Expr():
                return self.bound[value] if value in self.bound else self.bind("value", value)
        raise error("syntax", f"{value!r} is no expression", "write a number as R.const(...)")

    def bind(self, name: str, value: Any, annotation: ir.Type | None = None) -> ir.Var:
        var = ir.Var(name, annotation)
        match value:
            case ir.Let(bindings=[ir.Binding(checked=True) as cast]) if value.result == cast.var:
                var = ir.Var(name, cast.var.type_annotation)
                new = [symbol for symbol in ir.free_symbols(var) if symbol not in self.symbols]
                self.symbols.update(new)
                binding = ir.Binding(var, self.atom(cast.value), new, checked=True)
            case ir.Call():
                callee = self.atom(value.op)
                binding = ir.Binding(var, ir.Call(callee, [self.atom(arg) for arg in value.args], value.attrs))
            case ir.TupleGetItem():
                binding = ir.Binding(var, ir.TupleGetItem(self.atom(value.tuple_value), value.index))
            case tuple() | list() if annotation is None:
                var = ir.Var(name, ir.TupleType([ir.IncompleteType() for _ in value]))  # R.concat asks its length.
                self.bindings.append(ir.Binding(var, self.atom(value)))
                return var
            case ir.Function() | ir.If() | ir.Let():
                binding = ir.Binding(var, value)
            case _:
                self.bindings.append(ir.Binding(var, self.atom(value)))
                return var
        self.bindings.append(binding)
        self.bound[value] = var
        return var

    def assign(self, target: ast.expr, value: Any, annotation: ir.Type | None = None) -> None:
        match target:
            case ast.Name(id=name) if isinstance(value, SymbolDeclaration):
                self.names[name] = ir.symbol(name)
            case ast.Name(id=name) if holds_expressions(value) or annotation is not None:
                self.names[name], self.last_name = self.bind(name, value, annotation), name
            case ast.Name(id=name):
                self.names[name] = value
            case ast.Tuple(elts=targets):
                if isinstance(value, ir.Expr):
                    whole = self.atom(value)
                    value = [whole[position] for position in range(len(targets))]
                for part, item in zip(targets, value, strict=True):
                    self.assign(part, item)
            case _:
                raise error("syntax", f"{ast.unparse(target)} cannot be assigned to", "assign to a name")

    def read(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            with self.placing_errors(statement):
                if self.result is not None:
                    raise error("syntax", "a statement follows the return", "remove it")
                self.read_statement(statement)

    def read_statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[target], value=value):
                self.assign(target, self.evaluate(value))
            case ast.AnnAssign(target=target, annotation=annotation, value=ast.expr() as value):
                self.assign(target, self.evaluate(value), as_type(self.evaluate(annotation)))
            case ast.Expr(value=value):
                self.perform(self.evaluate(value))
            case ast.With(items=[ast.withitem(context_expr=context, optional_vars=None)], body=body):
                dataflow: AbstractContextManager[object] = self.evaluate(context)
                with dataflow:
                    self.read(body)
            case ast.If():
                self.read_if(statement)
            case ast.FunctionDef(name=name):
                itself = self.names[name] = ir.Var(name)
                self.bindings.append(ir.Binding(itself, self.read_function(statement, itself)))
            case ast.Return(value=value):
                self.result = self.atom(() if value is None else self.evaluate(value))
            case ast.Pass():
                pass
            case _:
                cause = f"a script cannot hold `{ast.unparse(statement).splitlines()[0]}`"
                raise error("syntax", cause, "use assignments, if and else, functions, R.dataflow() and return")

    def perform(self, value: object) -> None:
        if isinstance(value, FunctionAttributes):
            self.attrs.update(value)
        elif isinstance(value, ir.Expr):
            self.atom(value)

    def read_if(self, statement: ast.If) -> None:
        condition = self.atom(self.evaluate(statement.test))
        first, second = self.nested(), self.nested()
        first.read(statement.body)
        second.read(statement.orelse)
        if first.result is not None and second.result is not None:
            self.result = self.atom(ir.If(condition, first.close(first.result), second.close(second.result)))
            return
        name = first.last_name
        if name is None or name != second.last_name or first.result or second.result:
            raise error("syntax", "the branches end differently", "end both by assigning to one name, or by returning")
        branches = first.close(first.names[name]), second.close(second.names[name])
        self.assign(ast.Name(name), ir.If(condition, *branches))

    def read_parameter(self, parameter: ast.arg) -> ir.Var:
        if parameter.annotation is None:
            raise error("syntax", f"the parameter {parameter.arg} has no type", "annotate it, perhaps as R.Object")
        return ir.Var(parameter.arg, as_type(self.evaluate(parameter.annotation)))

    def read_function(self, definition: ast.FunctionDef, itself: ir.Var | None = None) -> ir.Function:
        params = [self.read_parameter(parameter) for parameter in definition.args.args]
        own_symbols = ir.free_symbols(ir.Tuple(params))
        body = Block(
            self.file, self.names | {param.name_hint: param for param in params}, {*self.symbols, *own_symbols}
        )
        body.read(definition.body)
        if body.result is None:
            raise error("syntax", f"{definition.name} returns nothing", "end it with a return statement")
        result_type = None if definition.returns is None else as_type(self.evaluate(definition.returns))
        function = ir.Function(params, body.close(body.result), result_type, attrs=body.attrs)
        if all(var == itself for var in ir.free_vars(function)):
            return function  # It is the same as if it were written outside.
        return function.replace(symbols=[symbol for symbol in own_symbols if symbol not in self.symbols])


def definition_of(function: FunctionType) -> ast.FunctionDef:
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        raise error("syntax", f"the source of {function.__name__} is not at hand", "put the script in a file") from None
    # An indented definition parses as the body of an `if`.
    is_indented = lines[0][0].isspace()
    tree = ast.parse("if True:\n" * is_indented + "".join(lines))
    ast.increment_lineno(tree, first_line - 1 - is_indented)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def visible_names(function: FunctionType, frame: FrameType) -> dict[str, Any]:
    """Annotations may use locals of the frame that are not in the function's closure."""
    names = function.__globals__ | dict(frame.f_locals)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell of a class that is still being defined is empty.
            names[name] = cell.cell_contents
    return names


def parse_function(function: FunctionType, frame: FrameType) -> ir.Function:
    """`frame` is where the function is defined."""
    definition, scope = definition_of(function), frame.f_code
    in_class = not scope.co_flags & inspect.CO_NEWLOCALS and "__qualname__" in frame.f_locals
    names = visible_names(function, frame.f_back or frame if in_class else frame)
    if in_class:
        members = {code.co_name: ir.GlobalVar(code.co_name) for code in scope.co_consts if isinstance(code, CodeType)}
        names |= {**frame.f_locals, **members, scope.co_name: SimpleNamespace(**members)}
    parsed = Block(function.__code__.co_filename, names).read_function(definition)
    # The members of a class may call one another, so `ir_module` infers their types together.
    typed: ir.Function = parsed if in_class else infer_types(ir.Module({definition.name: parsed}))[definition.name]
    return typed
