"""The result so far, for whoever can keep it when a run is stopped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Offer = Callable[[], Any]
"""Makes the result as it stands."""
_keeper: ContextVar[Callable[[Offer], None] | None] = ContextVar("keeper", default=None)
_WORTH_WRITING = 20.0
"""Seconds of work since the last write. A kill gives no warning, and a report takes a few."""


def offer(result: Offer) -> None:
    if keeper := _keeper.get():
        keeper(result)


@contextmanager
def keeping(write: Callable[[Any], object]) -> Iterator[None]:
    """Write the result so far after any long stretch of work, and when the block is interrupted."""
    waiting: list[Offer] = []
    written = time.monotonic()

    def keep(result: Offer) -> None:
        nonlocal written
        waiting[:] = [result]
        if time.monotonic() - written > _WORTH_WRITING:
            write(result())
            waiting.clear()
            written = time.monotonic()

    token = _keeper.set(keep)
    try:
        yield
    except KeyboardInterrupt:
        for result in waiting:
            write(result())
        raise
    finally:
        _keeper.reset(token)
