"""Jobs on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from whereoff.runtime.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE = 10

client: ContextVar[Any] = ContextVar("client", default=None)
_turn = threading.Lock()


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Send the refits and simulations of this block to the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--dask needs Dask. In a clone of whereoff, run: python -m pip install ".[dask]"'
        ) from error
    try:
        connected = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--dask is {address!r}, where no scheduler answers ({error}). "
            "Give its address, such as tcp://head:8786."
        ) from error
    token = client.set(connected)
    try:
        yield
    finally:
        client.reset(token)
        connected.close()


def results(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """As they finish. The scheduler runs again whatever a lost worker held."""
    from distributed import KilledWorker, as_completed

    connected = client.get()
    # Wrapped, since Dask would look for tasks and keys inside a plain argument.
    futures = connected.map(_Call.run, [_Call(function, item) for item in items], pure=False)
    try:
        for future in as_completed(futures, loop=connected.loop):
            yield future.result()
    except KilledWorker as error:
        raise InputError(
            "The cluster's workers died again and again on one job. Give them more memory, and "
            "this version of whereoff."
        ) from error


class _Call:
    def __init__(self, function: Callable[[T], Any], item: T) -> None:
        self.function, self.item = function, item

    def run(self) -> Any:
        with _turn:  # The limit on BLAS threads is the whole process's.
            return self.function(self.item)
