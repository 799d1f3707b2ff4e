"""Scripts written for TVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphs import assert_refused, build, run_python, start_python
from isomorph.compat import tvm
from isomorph.compat.tvm import relax, relay
from isomorph.compat.tvm.relay.testing import run_opt_pass
from isomorph.compat.tvm.script import ir as I
from isomorph.compat.tvm.script import relax as R
from isomorph.compat.tvm.script import tir as T

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def machine(module):
    return relax.VirtualMachine(tvm.compile(module, tvm.target.Target("llvm")), tvm.cpu())


def same(a, b):
    equal = tvm.ir.structural_equal(a, b)
    assert equal == tvm.ir.structural_equal(b, a) == (tvm.ir.structural_hash(a) == tvm.ir.structural_hash(b))
    return equal


@pytest.mark.parametrize("annotation", [R.Object, R.Tensor((2, 3), "float32"), R.Tensor(("n", 3), "float32")])
def test_an_outside_function_equals_local_copies(annotation):
    """apache/tvm#14240"""

    @R.function
    def echo(value: annotation):
        return value

    @I.ir_module
    class Shared:
        @R.function
        def main(x: annotation):
            return echo(x)

        @R.function
        def other(x: annotation):
            return echo(x)

    @I.ir_module
    class Copied:
        @R.function
        def main(a: annotation):
            @R.function
            def first(b: annotation):
                return b

            return first(a)

        @R.function
        def other(c: annotation):
            @R.function
            def second(d: annotation) -> annotation:
                return d

            result = second(c)
            return result

    tvm.ir.assert_structural_equal(Shared, Copied, map_free_vars=True)
    assert same(Shared, Copied)
    assert same(Shared["main"], Copied["other"])
    for module in (Shared, Copied):
        assert_array_equal(machine(module)["other"](tvm.nd.array(X)).numpy(), X)


def test_only_the_program_counts_not_how_it_is_written():
    @R.function
    def nested(x: R.Tensor((2, 3), "float32")):
        return R.exp(x + x) * x

    @R.function(private=True)
    def stepwise(y: R.Tensor([2, 3], dtype="float32")) -> R.Tensor((2, 3), "float32"):
        """A docstring."""
        with R.dataflow():
            twice: R.Tensor((2, 3), "float32") = R.add(y, y)
            result = R.multiply(R.exp(twice), y)
            R.output(result)
        return result

    @R.function
    def tagged(x: R.Tensor((2, 3), "float32")):
        R.func_attr({"tag": 1})
        return R.exp(x + x) * x

    assert same(nested, stepwise)
    assert not same(nested, tagged)
    assert same(nested.with_attr("tag", 1), tagged)


def test_a_module_with_symbols_tuples_and_calls_between_functions():
    weights = np.ones((2, 1, 1, 2), np.float32)

    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor(("n", 3), "float32")) -> R.Tuple(R.Tensor(("n * 4",), "float32"), R.Tensor((), "int32")):
            n = T.int64()
            cls = Module
            image, total = cls.split(R.reshape(x, R.shape([1, 1, n, 3])))
            flat = R.reshape(R.nn.relu(R.nn.conv2d(image, R.const(weights))), ("n * 4",))
            return flat, R.astype(total, "int32")

        @R.function
        def split(image: R.Tensor((1, 1, "rows", 3), "float32")):
            return (image, R.sum(image))

    for x in (X, X[:1]):
        flat, total = machine(Module)["main"](tvm.runtime.tensor(x))
        assert_array_equal(flat.numpy(), np.tile((x[:, 1:] + x[:, :-1]).ravel(), 2))
        assert total.numpy() == x.sum()


def test_match_cast_binds_and_checks():
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Object, y: R.Tensor(dtype="float32", ndim=2)):
            m, k = T.int64(), T.int64()
            left = R.match_cast(x, R.Tensor((m, k), "float32"))
            right = R.match_cast(y, R.Tensor((m, k), "float32"))
            return R.nn.softmax(R.matmul(left, R.permute_dims(right)))

    main, scores = machine(Module)["main"], np.exp(X @ X.T / 8)
    assert_allclose(main(X / 8, X).numpy(), scores / scores.sum(-1, keepdims=True), rtol=1e-5)
    assert_refused(lambda: main(X, X.T))


def test_a_local_function_captures_and_recurses():
    @R.function
    def main(x: R.Tensor(("n", 3), "float32"), count: R.Tensor((), "int32")):
        @R.function
        def times(i: R.Tensor((), "int32"), total: R.Tensor(("n", 3), "float32")) -> R.Tensor(("n", 3), "float32"):
            if R.equal(i, R.const(1)):  # noqa: SIM108
                result = total
            else:
                result = times(i - R.const(1), total + x)
            return result

        return times(count, x)

    assert_array_equal(machine(tvm.IRModule({"main": main}))["main"](X, np.int32(4)).numpy(), X * 4)


def test_what_a_script_cannot_hold_is_placed():
    def looping(x: R.Object):
        while x:
            pass

    def untyped(x):
        return x

    error = assert_refused(lambda: R.function(looping), "while x:")
    assert error.__notes__ == [f"  at {__file__}:{looping.__code__.co_firstlineno + 1}"]
    assert_refused(lambda: R.function(untyped), "x has no type")


def test_conv2d_in_other_layouts():
    data, weights = np.arange(24, dtype=np.float32).reshape(1, 2, 4, 3), np.ones((1, 1, 3, 5), np.float32)
    x = relay.var("x", shape=data.shape)
    call = relay.nn.conv2d(x, relay.const(weights), data_layout="NHWC", kernel_layout="HWIO")
    assert_array_equal(machine(tvm.IRModule.from_expr(call))["main"](data).numpy(), data @ weights[0, 0])


def test_operators_take_their_arguments_as_in_tvm():
    image, kernel = relay.var("image", shape=(1, 5, 5, 2)), relay.var("kernel", shape=(3, 2, 1, 1))
    in_relay = relay.nn.conv2d(image, kernel, 1, 0, 1, 1, 3, (1, 1), data_layout="NHWC")
    assert same(R.nn.conv2d(image, kernel, 1, 0, 1, 1, "NHWC", "OIHW"), in_relay)
    assert same(R.nn.relu(data=R.subtract(x2=kernel, x1=image)), relay.nn.relu(image - kernel))


def test_concat_of_a_named_tuple():
    @I.ir_module
    class Joined:
        @R.function
        def main(x: R.Tensor(("n", 3), "float32")):
            parts = (x, R.add(x, x))
            return R.concat(parts, axis=1)

    assert_array_equal(machine(Joined)["main"](X), np.hstack([X, X + X]))


def test_relay_builds_and_compares():
    def function(name, key):
        x = relay.var(name, shape=(4,))
        return relay.Function([x], relay.add(x, x)).with_attr("table", {key(x): 1})

    assert same(function("a", lambda x: x.vid), function("b", lambda x: x.vid))
    assert not same(function("a", lambda x: x.vid), function("a", lambda x: x))
    typed = run_opt_pass(function("a", lambda x: x), relay.transform.InferType())
    assert typed.ret_type == relay.TensorType((4,))
    constants = [1, 1.0, np.ones(1), tvm.nd.array(np.ones(1))]
    assert [relay.const(value).data.dtype for value in constants] == ["int32", "float32", "float32", "float64"]


def test_relations_and_their_attributes():
    def relation(name, **fields):
        attrs = tvm.ir.make_node("attrs.TestAttrs", name="a", **fields)
        return relay.TypeRelation(tvm.ir.EnvFunc.get(f"tvm.relay.type_relation.{name}"), [], 0, attrs)

    assert relation("Broadcast") == relation("Broadcast", axis=10)
    assert relation("Broadcast") != relation("Identity")
    assert relation("Broadcast", padding=(1, 2)) != relation("Broadcast", padding=(1, 2, 2))


def test_the_prelude_joins_the_module():
    module = tvm.IRModule()
    assert relay.prelude.Prelude(module).map == module.get_global_var("map")
    names = [[part.name_hint for part in module.get_type(name)] for name in ("List", "Option")]
    assert names == [["List", "Cons", "Nil"], ["Option", "Some", "None"]]


@pytest.mark.parametrize("keep_params", [False, True])
def test_an_onnx_model_runs_in_three_steps(keep_params):
    model = build('(float[n, 3] "0.in") => (float[n, 3] y) { y = Mul("0.in", w) }', w=X[1])
    module = relax.frontend.onnx.from_onnx(model, {"0.in": [2, 3]}, keep_params_in_input=keep_params)
    module = tvm.ir.transform.Sequential([relax.transform.LegalizeOps()])(module)
    module, params = relax.frontend.detach_params(module)
    assert len(module["main"].params) == 1 + keep_params
    with tvm.transform.PassContext(opt_level=3, config={"tir.enable_debug": False}):
        executable = relax.build(module, "llvm", params, relax.pipeline.get_default_pipeline("llvm"))
    vm = relax.VirtualMachine(executable, tvm.cpu())
    assert_refused(lambda: vm.invoke_stateful("main"), "set_input")
    vm.set_input("main", *params.get("main", []), input_0_in=X)
    vm.invoke_stateful("main")
    assert_array_equal(vm.get_outputs("main").numpy(), X * X[1])


def test_weights_of_one_shape_stay_apart():
    """apache/tvm-ffi#645"""
    x = relay.var("x", shape=(3,))
    weights = [np.full(3, i % 150, np.float32) for i in range(300)]
    module = tvm.IRModule.from_expr(relay.Tuple([x + relay.const(weight) for weight in weights]))
    assert_array_equal(machine(module)["main"](X[0]), X[0] + weights)


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: tvm.te, "tvm.te"),
        (lambda: relay.nn.dense, "tvm.relay.nn.dense"),
        (lambda: R.call_tir, "tvm.script.relax.call_tir"),
        (lambda: R.Tensor((2, 3)), "no dtype"),
        (lambda: R.Tensor(ndim=2), "no dtype"),
        (lambda: relay.reshape(relay.var("x"), (0, -1)), "reshape"),
        (lambda: exec("from isomorph.compat.tvm import te"), "tvm.te"),
        (lambda: exec("from isomorph.compat.tvm.ir import Span"), "tvm.ir.Span"),
        (lambda: tvm.target.Target("cuda"), "cuda"),
        (lambda: relay.op.get("nn.wobble"), "nn.wobble"),
    ],
)
def test_a_name_that_we_lack_says_so(use, name):
    assert_refused(use, "isomorph", name)
    assert not hasattr(tvm, "te")


def test_an_unedited_script_finds_the_layer_even_after_clearing_its_modules(tmp_path):
    (tmp_path / "tvm.py").write_text("raise SystemExit('the other tvm')")
    (tmp_path / "script.py").write_text(
        """if __name__ == "__main__":
        import sys, tvm
        for name in [name for name in sys.modules if "tvm" in name]:
            del sys.modules[name]
        import tvm, tvm.testing, tvm.relay.testing
        from tvm.relax.frontend import onnx as rx_onnx
        from tvm.relax.frontend.onnx import from_onnx
        from tvm.script import ir as I, relax as R
        assert from_onnx is rx_onnx.from_onnx is tvm.relax.frontend.onnx.from_onnx
        try:
            import tvm.contrib.graph_executor
        except ImportError as error:
            print(sys.argv[1:], error.cause)
        try:
            from tvm.ir.instrument import PassTimingInstrument
        except ImportError as error:
            assert "does not offer tvm.ir.instrument" in str(error)
        """
    )
    printed = run_python("-m", "isomorph.compat.tvm", tmp_path / "script.py", "--flag")
    assert printed == "['--flag'] isomorph does not offer tvm.contrib\n"
    assert "usage" in start_python("-m", "isomorph.compat.tvm", tmp_path / "absent.py").communicate()[1]


def test_install():
    script = (
        "import isomorph; isomorph.compat.tvm.install(); from tvm import relay; print(relay.Var is isomorph.ir.Var)"
    )
    assert run_python("-c", script) == "True\n"
