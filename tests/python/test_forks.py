"""A fork at any moment hangs neither parent nor child, and the child can compile and run."""

import textwrap

import onnx
import pytest

from graphs import build, run_python

pytestmark = pytest.mark.unsanitized("a sanitizer's own locks are not safe from forks")

PRELUDE = """
import itertools, os, signal, sys, threading, time
import numpy as np, onnx, isomorph, isomorph.ir

def build(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g ' + graph).SerializeToString()

def compiles_and_runs(size):
    graph = f"(float[{size}, {size}] x) => (float[] y) {{ p = MatMul(x, x)  s = Softmax(p)  y = Add(s, p) }}"
    y = isomorph.compile(build(graph), cache=False).run({"x": np.ones((size, size), np.float32)})["y"]
    return np.allclose(y, size + 1 / size)

def succeeds_in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        try:
            os._exit(0 if work() else 1)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0

def repeat_meanwhile(work):
    '''Gives the list of its results so far.'''
    results = []
    def repeat():
        while not done.is_set():
            results.append(work())
    threads.append(threading.Thread(target=repeat))
    threads[-1].start()
    return results

threads, done = [], threading.Event()
signal.alarm(500)
"""


def check(script):
    body = textwrap.indent(textwrap.dedent(script), "    ")
    run_python("-c", f"{PRELUDE}try:{body}\nfinally:\n    done.set()\nfor thread in threads: thread.join()")


def test_children_forked_during_compiles_compile():
    check("""
        sizes = itertools.count(2)
        results = [repeat_meanwhile(lambda: compiles_and_runs(next(sizes) % 9 + 2)) for _ in range(2)]
        for attempt in range(15):  # The first ones meet the loading of LLVM.
            assert succeeds_in_child(lambda: compiles_and_runs(3)), attempt
            time.sleep(attempt % 5 / 300)
        assert all(map(all, results))
    """)


def test_an_idle_child_does_not_stall_the_parents_compiles():
    check("""
        results = repeat_meanwhile(lambda: isomorph.compile(build("(float[3] x) => (y) { y = Relu(x) }"), cache=False))
        for attempt in range(40):
            time.sleep(attempt % 17 / 500)
            if (child := os.fork()) == 0:
                signal.alarm(120)
                signal.pause()
            wanted = len(results) + 2
            while len(results) < wanted:
                time.sleep(0.002)
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL, "the compile waited for the child's end"
    """)


def test_a_child_makes_the_variant_and_uses_the_state_that_the_parent_was_busy_with():
    check("""
        parent, begun, forked = os.getpid(), threading.Event(), threading.Event()
        def wait_for_fork(module):
            if os.getpid() == parent and threading.current_thread() is not threading.main_thread():
                begun.set()
                forked.wait()
            return module
        source = build("(float[?] x, float[?] old) => (float new) { new = Add(x, old) }")
        model = isomorph.compile(source, passes=[wait_for_fork])
        state = model.state({"old": "new"})
        model.run({"x": [1, 2], "old": [10, 20]}, state=state)
        def step():
            model.run({"x": [5]}, state=state)  # It broadcasts, which needs the general variant.
            return state["old"].tolist() == [16, 27]
        threads.append(threading.Thread(target=step))
        threads[0].start()
        begun.wait()
        succeeded = succeeds_in_child(step)
        forked.set()
        threads[0].join()
        assert succeeded and state["old"].tolist() == [16, 27]
    """)


def test_a_child_finds_a_state_between_two_calls():
    check("""
        model = isomorph.compile(build('''(float[n] x, float[l] a, float[m] b) => (float c, float d)
            <int64[1] zero = {0}, int64[1] cut = {-50000}> {
            kept = Slice(a, zero, cut)  c = Concat <axis = 0> (kept, x)  d = Neg(x) }'''), threads=2)
        state, numbers = model.state({"a": "c", "b": "d"}), itertools.count(1)
        def step():
            model.run({"x": np.full(50000, next(numbers), np.float32)}, state=state)
            return True
        def is_whole():
            return np.array_equal(state["a"][-50000:], -state["b"]) and np.ptp(state["b"]) == 0
        step()
        repeat_meanwhile(step)
        for attempt in range(40):
            time.sleep(0.001)
            assert succeeds_in_child(lambda: is_whole() and step() and is_whole()), attempt
    """)


def test_a_compile_goes_on_in_both_processes_after_a_signal_handler_forks():
    check("""
        names = [f"y{n}" for n in range(1, 100)]
        line = "e{0} = Constant <value_ints = [{0}]> ()  s{0} = Slice(x, z, e{0})  y{0} = Erf(s{0})"
        body = " ".join(map(line.format, range(1, 100)))
        source = build(f"(float[100, 16] x) => ({', '.join(names)}) <int64[1] z = {{0}}> {{ {body} }}")
        parent, children = os.getpid(), []
        def fork(*_):
            if len(children) < 2 and len(os.listdir("/proc/self/task")) > usual:  # Helpers are making code.
                children.append(os.fork())
                signal.alarm(200)
        usual = len(os.listdir("/proc/self/task"))
        signal.signal(signal.SIGVTALRM, fork)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
        model = isomorph.compile(source, cache=False)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        assert np.allclose(model.run({"x": np.ones((100, 16), np.float32)})["y99"], 0.8427008)
        if os.getpid() == parent:
            assert children or len(os.sched_getaffinity(0)) == 1
            assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
    """)


@pytest.mark.parametrize(
    ("late", "work"),
    [
        ("ml_dtypes", "isomorph.compile(path).run({'x': [1]})"),
        ("isomorph.ir", "isomorph.compile(path, passes=[lambda module: module])"),
        ("isomorph.ir", "isomorph.from_onnx(path)"),
        ("isomorph.ir", "isomorph.transform"),
    ],
)
def test_a_child_can_use_a_module_that_the_parent_was_importing_on_first_use(late, work, tmp_path):
    onnx.save(build("(float[1] x) => (bfloat16 y) { y = Cast <to = 16> (x) }"), tmp_path / "model.onnx")
    script = f"""
        import os, signal, sys, threading, time, isomorph
        path, begun = {str(tmp_path / "model.onnx")!r}, threading.Event()
        def linger(event, arguments):
            if event == "import" and arguments[0].startswith("{late}.") and not begun.is_set():
                begun.set()
                time.sleep(0.2)
        sys.addaudithook(linger)
        threading.Thread(target=lambda: {work}).start()
        assert begun.wait(120)
        if (child := os.fork()) == 0:
            signal.alarm(120)
            {work}
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python("-c", textwrap.dedent(script))


def test_a_fork_does_not_wait_for_another_packages_import(tmp_path):
    """The forking thread holds the lock of `logging`, which that import needs."""
    (tmp_path / "ray.py").write_text(
        "import logging, time\nlogging.begun.set()\ntime.sleep(0.2)\nlogging.getLogger('ray')"
    )
    script = """
        import isomorph, logging, os, signal, threading
        signal.alarm(60)
        logging.begun = threading.Event()
        threading.Thread(target=lambda: isomorph.ray).start()
        assert logging.begun.wait(60)
        if os.fork() == 0:
            os._exit(0)
    """
    run_python("-c", textwrap.dedent(script), cwd=tmp_path)
