"""Finished jobs, kept on disk so that a run that was stopped goes on where it was."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from whereoff.runtime.errors import InputError


@dataclass(frozen=True)
class Journal:
    """One line of JSON for each job: its name, and its result."""

    path: Path

    def read(self) -> dict[str, Any]:
        found = {}
        with self._access():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError):  # A kill can cut a line short.
                    name, result = json.loads(line)
                    found[name] = result
        return found

    def add(self, name: str, result: object) -> None:
        with self._access(), self.path.open("a", encoding="ascii") as stream:
            stream.write("\n" + json.dumps([name, result]))

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {error.filename or self.path}: {error.strerror}. "
                "Choose another folder with --out."
            ) from error


@dataclass(frozen=True)
class Shelf:
    folder: Path
    opened: set[Journal] = field(default_factory=set)


_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


@contextmanager
def resuming(folder: str | PathLike[str]) -> Iterator[Shelf]:
    """Keep finished simulations in `folder` until the block ends without an error.

    The same call with the same inputs then takes them from there.
    """
    shelf = Shelf(Path(folder))
    token = _shelf.set(shelf)
    try:
        yield shelf
    finally:
        _shelf.reset(token)
    for one in shelf.opened:
        one.path.unlink(missing_ok=True)


def journal(inputs: object) -> Journal | None:
    """That of a run with these inputs, if finished work is to be kept."""
    if (shelf := _shelf.get()) is None:
        return None
    digest = hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()
    found = Journal(shelf.folder / f".whereoff-progress-{digest[:16]}")
    shelf.opened.add(found)
    return found
