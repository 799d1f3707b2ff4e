"""Inputs and outputs that are bound to memory ahead of a run."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from isomorph import _core
from isomorph._error import Error, error
from isomorph.compat.onnxruntime._description import dtype_of, type_of
from isomorph.compat.onnxruntime._errors import BadBinding, CannotShare, NoCapsule, translated
from isomorph.compat.onnxruntime._packing import packed_bits, unpacked

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from isomorph.compat.onnxruntime._session import InferenceSession


def describe(value: object) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise error("bad-input", f"the device is {device_type!r}", 'use "cpu", the only one', BadBinding)


def array_at(address: int, element_type: "int | DTypeLike | None", shape: Sequence[int] | None) -> "NDArray[Any]":
    """A view of the caller's memory, which the caller keeps alive."""
    if element_type is None or shape is None or dtype_of(element_type).hasobject:
        raise error("bad-input", "a buffer has no numeric type or no shape", "give both", BadBinding)
    dtype = dtype_of(element_type)
    if packed_bits(dtype):
        raise error("bad-input", f"a buffer of {dtype} would be packed", "bind an OrtValue instead", BadBinding)
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size > 0 and not address):
        cause = f"a buffer of shape {list(shape)} is at address {address}"
        raise error("bad-input", cause, "give the address and the shape of an array", BadBinding)
    return np.ndarray(shape, dtype, memoryview((ctypes.c_byte * size).from_address(address)) if size else None)


class OrtValue:
    """A tensor that shares the memory of a NumPy array, or a session's output of any kind."""

    def __init__(self, value: Any) -> None:
        self._value: Any = value._value if isinstance(value, OrtValue) else value

    @property
    def _ortvalue(self) -> "OrtValue":
        """ONNX Runtime wraps a native value, in which clients find `to_dlpack`. Here one class is both."""
        return self

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: "NDArray[Any]", device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: "NDArray[Any]", onnx_element_type: int) -> "OrtValue":
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            cause = f"the elements of {describe(data)} and those of {dtype} differ in size"
            raise error("bad-input", cause, "give an array that holds the type's bits", BadBinding)
        is_packed = packed_bits(dtype) and data.dtype != dtype
        return cls._of_copy(unpacked(data, dtype)) if is_packed else cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def _of_copy(cls, array: "NDArray[Any]") -> "OrtValue":
        """Where the caller expects to share memory, a write to the copy would be lost."""
        array.flags.writeable = False
        return cls(array)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Of a capsule, which is used up, or of anything that has `__dlpack__`."""
        try:
            array = _core.from_dlpack(data)
        except Error as problem:
            raise translated(problem, BadBinding) from None
        if array is None:
            cause = f"{describe(data)} gives no DLPack tensor on the CPU"
            raise error("bad-input", cause, "give a tensor, or a capsule that has not been used", NoCapsule)
        return cls(array) if array.flags.c_contiguous else cls._of_copy(array.copy())

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: "int | DTypeLike",
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: None = None,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, dtype_of(element_type)), device_type)

    def numpy(self) -> Any:
        return self._value

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> "NDArray[Any]":
        return np.array(self._value, dtype, copy=copy)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if not self.is_tensor():
            raise error("bad-input", "the value is no tensor", "use DLPack for tensors alone", BadBinding)
        if not self._value.flags.writeable and (options.get("max_version") or (0, 0))[0] < 1:
            if copy is False:
                cause = "the value is read-only, which a capsule without a version cannot say"
                raise error("bad-input", cause, "give max_version=(1, 0), or allow a copy", CannotShare)
            copy = True
        array = self._value.copy() if copy else self._value
        try:
            return _core.dlpack_exporter(array, array.flags.writeable).__dlpack__(**options)
        except Error as problem:
            raise translated(problem, BadBinding) from None

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The first CPU.

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return type_of(self._value)

    def element_type(self) -> int:
        return _core.number_of_dtype("ONNX", self._value.dtype)

    def data_ptr(self) -> int:
        return int(self._value.ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        return int(self._value.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        source = data._value if isinstance(data, OrtValue) else data
        if not _core.are_alike(source, self._value):
            cause = f"the value is {describe(source)}, but the buffer for it is {describe(self._value)}"
            raise error("bad-input", cause, "use a buffer of the value's type and shape", BadBinding)
        _core.fill_arrays([(self._value, source)])


class IOBinding:
    """Inputs are read when the session runs. An output may share their buffer, as it is written once they are read."""

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, Any] = {}
        self._filled: dict[str, Any] = {}  # Those of the results that went to buffers.

    def bind_cpu_input(self, name: str, arr_on_cpu: "NDArray[Any]") -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: "int | DTypeLike",
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self._inputs[name] = array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: "int | DTypeLike | None" = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run gives a new tensor."""
        require_cpu(device_type)
        self._buffers[name] = None if buffer_ptr is None else OrtValue(array_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """The buffers, or else the last run's results, in the order in which they were bound."""
        fresh = {name: result for name, result in self._results.items() if name not in self._filled}
        return [buffer or OrtValue(fresh.get(name)) for name, buffer in self._buffers.items()]

    def copy_outputs_to_cpu(self) -> "list[NDArray[Any]]":
        return [copy.deepcopy(result.numpy()) for result in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs
