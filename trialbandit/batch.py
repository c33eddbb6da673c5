"""Objects that hold the state of many trials at once."""

import copy
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from trialbandit.arrays import Array, Ints


class Batched:
    """Declares its state, so that one piece of code can subset, measure, save and restore it.

    Attributes that hold other `Batched` objects (alone, or in a list or dict) are followed. Every
    other attribute must be a constant or a disposable cache. Subclasses add to these declarations.
    """

    per_trial: ClassVar[tuple[str, ...]] = ()
    """Arrays whose first axis is the trial."""

    per_patient: ClassVar[tuple[str, ...]] = ()
    """Logs with the axes [patient, trial, ...], so that one lock step touches one run of memory."""

    alike: ClassVar[tuple[str, ...]] = ()
    """Those of the logs that hold a single column where all trials agree."""

    counters: ClassVar[tuple[str, ...]] = ()
    """Whole numbers that all trials share."""

    def take(self, trials: Ints, _copies: dict[int, Any] | None = None) -> Self:
        """An independent copy that holds only these trials."""
        copies = {} if _copies is None else _copies
        if id(self) not in copies:
            twin = copies[id(self)] = copy.copy(self)
            for name, axis in self._declared().items():
                if axis is not None and not (name in self.alike and getattr(self, name).shape[axis] == 1):
                    setattr(twin, name, getattr(self, name).take(trials, axis=axis))
            for name, value in vars(self).items():
                if isinstance(value, Batched):
                    setattr(twin, name, value.take(trials, copies))
                elif isinstance(value, list) and _members(value):
                    setattr(twin, name, [member.take(trials, copies) for member in value])
                elif isinstance(value, dict) and _members(value):
                    setattr(twin, name, {key: member.take(trials, copies) for key, member in value.items()})
        result: Self = copies[id(self)]
        return result

    def snapshot(self) -> dict[str, Array]:
        """All state, by name. The arrays are not copied."""
        return {key: np.asarray(getattr(owner, name)) for key, owner, name in self._slots("", set())}

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        """Take over the state of an object that was built with the same settings."""
        for key, owner, name in self._slots("", set()):
            counter = owner._declared()[name] is None
            setattr(owner, name, int(snapshot[key]) if counter else np.array(snapshot[key]))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.snapshot().values())

    @classmethod
    @cache
    def _declared(cls) -> dict[str, int | None]:
        """Each declared attribute, with the axis of the trial."""
        return {
            name: axis
            for base in reversed(cls.__mro__)
            for group, axis in (("per_trial", 0), ("per_patient", 1), ("counters", None))
            for name in vars(base).get(group, ())
        }

    def _slots(self, prefix: str, seen: set[int]) -> Iterator[tuple[str, "Batched", str]]:
        if id(self) in seen:
            return
        seen.add(id(self))
        for name in self._declared():
            yield prefix + name, self, name
        for name, value in vars(self).items():
            for position, member in enumerate(_members(value)):
                yield from member._slots(f"{prefix}{name}.{position}.", seen)


def _members(value: Any) -> list[Batched]:
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return items if items and isinstance(items[0], Batched) else []
