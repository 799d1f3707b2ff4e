import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from isomorph import _core
from isomorph._error import error

if TYPE_CHECKING:
    from numpy.typing import NDArray


class State(Mapping[str, "NDArray[Any]"]):
    """Inputs that are fed from the outputs of the call before, as `Model.state` returns them.

    `state[name]` is a copy of what that input will be fed. Any number of states may share a model, from any threads.
    """

    __module__ = "isomorph"
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, model: _core.Model, held: _core.State) -> None:
        self._model, self._held = model, held

    def reset(self) -> None:
        """Returns to zeros, whose sizes the next call decides."""
        self._held.reset()

    def copy(self) -> "State":
        """A state with the same content, and memory of its own."""
        return State(self._model, self._held.copy())

    def truncate(self, length: int) -> None:
        """Keeps at most `length` positions of each tensor, along its axis that grows. Nothing is copied.

        Raises:
            Error: The length is negative, or a tensor has no such axis.
        """
        if not hasattr(length, "__index__") or abs(operator.index(length)) >= 2**63:
            raise error("bad-input", f"the length is {length!r}", "give a whole number of positions")
        self._held.truncate(operator.index(length))

    def __getitem__(self, name: str) -> "NDArray[Any]":
        if name not in self:
            raise KeyError(name)
        return self._held.get(name)

    def __contains__(self, name: object) -> bool:
        return name in self._held.names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._held.names())

    def __len__(self) -> int:
        return len(self._held.names())

    def __copy__(self) -> "State":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "State":
        return self.copy()

    def __repr__(self) -> str:
        return f"<isomorph.State ({', '.join(self)})>"
