"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the value and the fix."""


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Say where, before any message about the input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them all."""
    known = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), known, n=1, cutoff=0.65)
    if close:
        return f"Did you mean {known[close[0]]}?"
    shown = list(known.values())
    return f"The choices are {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}."
