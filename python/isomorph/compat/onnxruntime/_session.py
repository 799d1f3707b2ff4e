import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

import isomorph
from isomorph import _core
from isomorph._error import Error, error
from isomorph.compat._alias import MissingModuleError
from isomorph.compat.onnxruntime import _peer
from isomorph.compat.onnxruntime._binding import IOBinding, OrtValue
from isomorph.compat.onnxruntime._description import ModelMetadata, NodeArg, node_arg
from isomorph.compat.onnxruntime._errors import BadBinding, BadCall, Fail, InvalidArgument, translated, translating
from isomorph.compat.onnxruntime._options import GraphOptimizationLevel, RunOptions, SessionOptions
from isomorph.compat.onnxruntime._source import overridden_shapes, source_of

PROVIDER = "CPUExecutionProvider"
Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]] | None

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Each session that is made from now on starts the same stream for its random nodes that have no seed."""
    global _seed
    _seed = seed


class EveryCpu(int):
    """A thread for each CPU, whatever OMP_NUM_THREADS says. A pickle counts them again where it arrives."""

    def __new__(cls) -> "EveryCpu":
        return super().__new__(cls, _core.usable_threads())

    def __reduce__(self) -> tuple[type["EveryCpu"], tuple[()]]:
        return EveryCpu, ()


def check_providers(providers: Providers, options: ProviderOptions) -> None:
    providers = [providers] if isinstance(providers, str) else providers
    if providers and options and len(providers) != len(options):
        raise error("bad-option", "providers and provider_options differ in length", "give a dict for each", BadCall)
    for provider in providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != PROVIDER:
            warnings.warn(f"The provider {name!r} is not available, so isomorph runs on the CPU", stacklevel=3)


def run_until_terminated(run: Callable[[], dict[str, Any]], options: RunOptions) -> dict[str, Any]:
    try:
        if not options.terminate:
            # As in `Model.run`, so that no Ctrl-C is raised once buffers are filled.
            (outputs,) = map(_core.call_until, (lambda: bool(options.terminate),), (run,))
            return outputs
    except Error as problem:
        if problem.code != "interrupted":
            raise
    raise error("interrupted", "the run options' terminate flag is set", "clear it", Fail)


class Compiled:
    """A session's model, and what is said of it."""

    def __init__(self, source: _core.Source, options: SessionOptions, seed: int | None) -> None:
        threads = options.intra_op_num_threads
        with translating():
            self.model = model = isomorph.compile(
                source,
                shapes=overridden_shapes(source, options),
                threads=min(threads, _core.max_threads) if threads > 0 else EveryCpu(),
                exact=options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL,
            )
            header, types = _core.describe(source)
        self.seed = seed
        self.start_stream()
        self.inputs = [node_arg(value, types) for value in model.inputs]
        self.outputs = [node_arg(value, types) for value in model.outputs]
        overridable = [isomorph.ValueInfo(*fields) for fields in model._compiled.overridable()]
        self.overridable = [node_arg(value, types) for value in overridable]
        tensors = [value for value in model.inputs + overridable if value.kind == "tensor"]
        self.number_types = {value.name: value.dtype for value in tensors if not value.dtype.hasobject}
        self.metadata = ModelMetadata(**header, custom_metadata_map=model.metadata)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.start_stream()

    @classmethod
    def of_old_session(cls, state: dict[str, Any]) -> "Compiled":
        """From the attributes of a session that was pickled when sessions held these parts themselves."""
        compiled = cls.__new__(cls)
        parts = ("model", "inputs", "outputs", "overridable", "number_types", "metadata")
        vars(compiled).update({part: state[f"_InferenceSession__{part}"] for part in parts}, seed=None)
        return compiled

    def start_stream(self) -> None:
        if self.seed is not None:
            self.model._compiled.set_default_seed(self.seed)

    def run(
        self, given: Mapping[str, Any], options: RunOptions | None, out: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        feed = given
        for value in given.values():
            if type(value) is not np.ndarray:
                feed = {name: self.fed(name, each) for name, each in given.items() if each is not None}
                break
        try:
            if options is None:
                return self.model.run(feed, out=out)
            return run_until_terminated(partial(self.model.run, feed, out=out), options)
        except Error as problem:
            raise self.missing_inputs(given) or translated(problem) from None

    def fed(self, name: str, value: Any) -> Any:
        if isinstance(value, list) and name in self.number_types:
            # A list is cast to the input's type. If it cannot be, the model says why.
            with suppress(TypeError, ValueError, OverflowError):
                return np.array(value, self.number_types[name])
        return value.numpy() if isinstance(value, OrtValue) else value

    @cached_property
    def output_names(self) -> dict[str, None]:
        return dict.fromkeys(output.name for output in self.outputs)

    def unknown_output(self, name: object, kind: type[Error]) -> Error:
        remedy = f"give a list of names from {list(self.output_names)}"
        return error("bad-input", f"the model has no output {name!r}", remedy, kind)

    def missing_inputs(self, feed: Mapping[str, Any]) -> Error | None:
        missing = [value.name for value in self.model.inputs if not value.optional and value.name not in feed]
        cause = f"the required inputs {missing} are missing from the feed, which has {list(feed)}"
        return error("bad-input", cause, "give a value for every input", BadCall) if missing else None


def compile_model(model: str | bytes, options: SessionOptions, seed: int | None, in_memory: bool) -> Compiled:
    with translating():
        source = source_of(model, options, in_memory)
    return Compiled(source, options, seed)


def write_optimized_model(model: str | bytes, options: SessionOptions, disabled_optimizers: Iterable[str]) -> None:
    try:
        _peer.write_optimized_model(model, options, disabled_optimizers)
    except MissingModuleError:
        message = "No file is written for optimized_model_filepath, as ONNX Runtime is not installed"
        warnings.warn(f"{message}: run `pip install onnxruntime`", stacklevel=3)


class InferenceSession:
    """A model that isomorph has compiled, or found in its cache."""

    # Subclasses keep attributes of their own, such as `_model`. An old pickle leaves it None.
    __held: Compiled | partial[Compiled] | None = None

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        check_providers(providers, provider_options)
        self._sess_options = options = sess_options or SessionOptions()
        model = os.fspath(path_or_bytes) if isinstance(path_or_bytes, os.PathLike) else path_or_bytes
        self._model_path = model if isinstance(model, str) else None
        self._providers = [PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {PROVIDER: {}}
        if options.enable_profiling:
            warnings.warn("isomorph writes no file for the session option enable_profiling", stacklevel=2)
        disabled = kwargs.get("disabled_optimizers") or ()
        is_for_a_tool = _peer.holds(sys._getframe(1).f_code.co_filename)
        if not options.optimized_model_filepath:
            # The cache would keep the weights of a tool's temporary file, which may have come from memory.
            self.__held = compile_model(model, options, _seed, in_memory=is_for_a_tool)
        elif is_for_a_tool:
            # It wants only the file, and should not wait for a compile, nor fail by one.
            write_optimized_model(model, options, disabled)
            self.__held = partial(compile_model, model, options, _seed, in_memory=True)
        else:
            with translating():
                source = source_of(model, options).kept()  # The new file may replace it.
            # Programs start from that file the next time, and only ONNX Runtime runs the NCHWc layout.
            write_optimized_model(model, options, [*disabled, "NchwcTransformer"])
            self.__held = Compiled(source, options, _seed)

    @property
    def __compiled(self) -> Compiled:
        if not isinstance(held := self.__held, Compiled):
            held = self.__held = held() if held else Compiled.of_old_session(vars(self))
        return held

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs that are named, or all of them if none is. The caller owns them."""
        compiled = self.__compiled
        outputs = compiled.run(input_feed, run_options)
        if not output_names and len(outputs) == len(compiled.outputs):
            return list(outputs.values())
        try:
            return [outputs[name] for name in output_names or [output.name for output in compiled.outputs]]
        except KeyError as missing:
            raise compiled.unknown_output(missing.args[0], InvalidArgument) from None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then gives `callback` the outputs, `user_data` and the text of any error."""
        if missing := self.__compiled.missing_inputs(input_feed):
            raise missing

        def work(names: Sequence[str], feed: Mapping[str, Any]) -> None:
            try:
                outputs, message = InferenceSession.run(self, names, feed, run_options), ""
            except Error as problem:
                outputs, message = [], str(problem)
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=(list(output_names or ()), dict(input_feed))).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, InferenceSession.run(self, output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._buffers:
            raise error("bad-input", "no output is bound", "call bind_output first", BadBinding)
        compiled, out = self.__compiled, {}
        for name, buffer in iobinding._buffers.items():
            if name not in compiled.output_names:
                raise compiled.unknown_output(name, BadBinding)
            if buffer is not None:
                out[name] = buffer._value
        try:
            # Nothing is called after the run, so no Ctrl-C is raised with the buffers filled.
            iobinding._results, iobinding._filled = compiled.run(iobinding._inputs, run_options, out or None), out
        except (InvalidArgument, BadCall) as problem:
            raise translated(problem, BadBinding) from None

    def get_inputs(self) -> list[NodeArg]:
        return list(self.__compiled.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self.__compiled.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self.__compiled.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self.__compiled.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(self, providers: Providers = None, provider_options: ProviderOptions = None) -> None:
        check_providers(providers, provider_options)

    def end_profiling(self) -> str:
        """The name of no file, as none is written."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def disable_fallback(self) -> None:
        """A session never falls back on anything."""

    enable_fallback = disable_fallback
