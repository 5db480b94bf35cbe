"""Many independent jobs, on as many cores as is worth it. No result depends on their number."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from whereoff.runtime.progress import listening, report

T = TypeVar("T")
R = TypeVar("R")

_WORTH_STARTING, _WORTH_USING = 8.0, 0.5
"""Seconds of work left. A worker takes some three to load its libraries."""

_in_job = ContextVar("in_job", default=False)
_started: set[int] = set()


def cores() -> int:
    """Those that this process may run on, or WHEREOFF_THREADS. A job has one."""
    wanted = "1" if _in_job.get() else os.environ.get("WHEREOFF_THREADS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices more threads only spin, and they change the order of sums."""
    with _libraries().limit(limits=1):
        yield


def _job(function: Callable[[T], R], item: T) -> R:
    token = _in_job.set(True)
    try:
        with listening(None), one_blas_thread():
            return function(item)
    finally:
        _in_job.reset(token)


def each(title: str, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The function of each item, in order."""
    found: list[R] = []
    if items:
        report(title, 0, len(items))
    for result in _results(function, items):
        found.append(result)
        report(title, len(found), len(items))
    return found


def _results(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    start, workers = time.monotonic(), cores()
    for done, item in enumerate(items):
        left = (time.monotonic() - start) / max(done, 1) * (len(items) - done)
        worth = _WORTH_USING if workers in _started else _WORTH_STARTING
        if min(workers, len(items) - done) > 1 and left > worth:
            from joblib import Parallel, delayed

            _started.add(workers)
            pool = Parallel(workers, return_as="generator", max_nbytes=None)
            yield from pool(delayed(_job)(function, item) for item in items[done:])
            return
        yield _job(function, item)
