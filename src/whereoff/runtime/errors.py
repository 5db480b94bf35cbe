"""The one error that users are meant to see."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_ARGUMENTS = {
    **{name: f"{name}s" for name in ("column", "factor", "parameter", "unit", "variable")},
    **{"dask": "address", "out": "folder", "for": "given"},
}
_OPTION = re.compile(
    r"(?<![\w-])--(?P<name>[a-z]+(?:-[a-z]+)?)(?: FILE"
    r"| (?P<key>[^\s=]+)=(?P<value>[\w+-]+(?:\.[\w+-]+)?)"
    r"| (?P<choice>pred|replicates|unit-gap|logged|log|runs|labels|ipred|none|COLUMN)\b)?"
)


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the value and the fix.

    It is raised with options as the command line spells them, and reads with Python's arguments.
    """

    @property
    def on_command_line(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return _OPTION.sub(_as_argument, self.on_command_line)


def _as_argument(option: re.Match[str]) -> str:
    name = _ARGUMENTS.get(option["name"], option["name"].replace("-", "_"))
    if value := option["value"]:
        value = value if value[0].isdigit() else f'"{value}"'
        return f'{name}={{"{option["key"]}": {value}}}'
    return f'{name}="{option["choice"]}"' if option["choice"] else f"`{name}`"


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Say where, before any message about the input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error.on_command_line}") from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them all."""
    known = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), known, n=1, cutoff=0.65)
    if close:
        return f"Did you mean {known[close[0]]}?"
    shown = list(known.values())
    return f"The choices are {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}."
