"""Results that are computed on first use, and once for all the notebooks of a run."""

import fcntl
import inspect
import os
import zlib
from collections.abc import Callable
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Generic, TextIO, TypeVar, get_type_hints

import numpy as np

from abtails import form
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.parameters.model import Parameters

_T = TypeVar("_T")


class _WithheldError(Exception):
    """Carries a `Withheld` from `need` out to the part that needed it."""


def need(result: _T | Withheld) -> _T:
    """Another part's result. If that is withheld, so is the part that is being computed, for the same reason."""
    if isinstance(result, Withheld):
        raise _WithheldError(result)
    return result


def _or_withheld(compute: Callable[[Any], _T]) -> Callable[[Any], _T]:
    @wraps(compute)
    def attempt(parts: Any) -> _T:
        try:
            return compute(parts)
        except _WithheldError as error:
            return error.args[0]  # type: ignore[no-any-return]

    return attempt


def local_part(compute: Callable[[Any], _T]) -> cached_property[_T]:
    """A `part` that is so quick that each process computes its own."""
    return cached_property(_or_withheld(compute))


class Parts(Displayed):
    """Parameters, and perhaps a folder through which several processes share what they compute from them."""

    def __init__(self, params: Parameters, folder: Path | None = None) -> None:
        self.params, self._folder = params, folder

    def _overview(self) -> dict[str, object]:
        """Which parts are at hand. It computes none."""
        members = inspect.getmembers(type(self), lambda member: isinstance(member, part | cached_property))
        names = [name for name, _ in members if not name.startswith("_")]
        return {
            "computed": ", ".join(name for name in names if self.computed(name)) or "nothing yet",
            "on first use": ", ".join(name for name in names if not self.computed(name)),
        }

    def rng(self, *purpose: str) -> np.random.Generator:
        """A stream of random numbers that depends only on the seed and on what it is for."""
        return np.random.default_rng([self.params.seed, *(zlib.crc32(word.encode()) for word in purpose)])

    def computed(self, name: str) -> bool:
        """Whether a part is already at hand."""
        return name in vars(self) or bool(self._folder and (self._folder / f"{name}.json").exists())


class part(Generic[_T]):
    """Like `functools.cached_property`, for a method whose return type has a stored form. If it calls `need`, that
    type must allow a `Withheld`."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = _or_withheld(compute), compute.__doc__

    def __get__(self, parts: Parts | None, _owner: type | None = None) -> _T:
        if parts is None:
            return self  # type: ignore[return-value]
        value = vars(parts)[self._compute.__name__] = self._shared(parts)
        return value

    def _shared(self, parts: Parts) -> _T:
        if parts._folder is None:
            return self._compute(parts)
        path = parts._folder / f"{self._compute.__name__}.json"
        with lock(path):  # Whoever comes second waits here.
            if not path.exists():
                publish(path, form.dump(self._compute(parts)))
        # Even the first reads it back, so that no result depends on which notebook got here first.
        return form.load(get_type_hints(self._compute, include_extras=True)["return"], path.read_bytes())  # type: ignore[no-any-return]


def lock(path: Path) -> TextIO:
    """Wait for the right to write `path`, and hold it until the file returned is closed or this process dies."""
    held = path.with_suffix(".lock").open("a")
    fcntl.flock(held, fcntl.LOCK_EX)
    return held


def publish(path: Path, content: bytes) -> None:
    """Write a file that another process may read at any time, so that it appears whole."""
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
