"""The model that a session compiles, as its options complete it."""

import os
from collections.abc import Mapping
from pathlib import Path

from isomorph import _core
from isomorph._error import error
from isomorph._late_imports import import_late
from isomorph._options import file_name, open_source
from isomorph.compat.onnxruntime._binding import OrtValue, describe
from isomorph.compat.onnxruntime._errors import Fail
from isomorph.compat.onnxruntime._options import SessionOptions

FOLDER = "session.model_external_initializers_file_folder_path"


def source_of(model: str | bytes, options: SessionOptions, in_memory: bool = False) -> _core.Source:
    """`model` is a path or the content. With external data from elsewhere, it is always a model in memory."""
    folder = options._entries.get(FOLDER)
    if not (in_memory or folder or options._files or options._initializers):
        return open_source(model)
    place = file_name(folder) + os.fsencode(os.sep) if folder else b""
    if isinstance(model, str):
        place = place or file_name(model)
        try:
            model = Path(model).read_bytes()
        except OSError as problem:
            raise error("io", f"{problem.filename} cannot be read: {problem.strerror}", "check the path") from None
    content, files = with_initializers(bytes(model), options._initializers)
    return _core.Source.memory(content, options._files | files, place)


def with_initializers(content: bytes, values: Mapping[str, OrtValue]) -> tuple[bytes, dict[str, bytes]]:
    """The model with a file of its own for each of these initializers, and those files."""
    if not values:
        return content, {}
    try:
        onnx = import_late("onnx")
    except ImportError:
        raise error("unsupported", "add_external_initializers needs onnx", "run `pip install onnx`") from None
    _core.describe(open_source(content))  # Refuses bytes that are no model.
    model = onnx.load_from_string(content)
    external = {one.name: one for one in model.graph.initializer if one.data_location == onnx.TensorProto.EXTERNAL}
    files = {}
    for number, (name, value) in enumerate(values.items()):
        tensor = external.get(name)
        if tensor is None or (tensor.data_type, list(tensor.dims)) != (value.element_type(), value.shape()):
            cause = f"the model has no external initializer {name!r} that is {describe(value.numpy())}"
            raise error("bad-option", cause, "give the name, type and shape that the model declares", Fail)
        location = f"<initializer {number}>"
        del tensor.external_data[:]
        tensor.external_data.add(key="location", value=location)
        files[location] = onnx.numpy_helper.from_array(value.numpy()).raw_data
    return model.SerializeToString(), files


def overridden_shapes(source: _core.Source, options: SessionOptions) -> dict[str, list[int | None]]:
    """For `compile`, the inputs in which a free dimension is overridden."""
    if not (options._sizes_by_name or options._sizes_by_denotation):
        return {}

    def override(input_name: str, declared: int | str, denotation: str) -> int | None:
        by_name = options._sizes_by_name.get(declared) if isinstance(declared, str) and declared else None
        by_denotation = options._sizes_by_denotation.get(denotation.lower()) if denotation else None
        sizes = {size for size in (declared, by_name, by_denotation) if isinstance(size, int)}
        if len(sizes) > 1:
            cause = f"the free dimension overrides give an axis of {input_name!r} the sizes {sorted(sizes)}"
            raise error("bad-option", cause, "give one size for each axis, and none for one that is fixed")
        return by_denotation if by_name is None else by_name

    shapes = {name: [override(name, *axis) for axis in axes] for name, axes in _core.input_axes(source).items()}
    return {name: shape for name, shape in shapes.items() if any(size is not None for size in shape)}
