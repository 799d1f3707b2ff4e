"""`tvm.runtime`"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from isomorph.compat._alias import not_offered, refuse_other_names
from isomorph.ir import Array as Tensor

__getattr__ = refuse_other_names(__name__)

NDArray = Tensor


@dataclass(frozen=True)
class Device:
    index: int = 0
    exist: bool = True


def cpu(dev_id: int = 0) -> Device:
    return Device(dev_id)


def device(dev_type: str, dev_id: int = 0) -> Device:
    if dev_type.partition(" ")[0] not in {"cpu", "llvm"}:
        raise not_offered(f"tvm.device({dev_type!r})")
    return cpu(dev_id)


def tensor(arr: ArrayLike, device: Device | None = None) -> Tensor:
    """A copy of the array, with its type."""
    return np.array(arr).view(Tensor)


def convert(value: Any) -> Any:
    """The IR takes Python's own lists, dicts and scalars."""
    return list(value) if isinstance(value, tuple) else value
