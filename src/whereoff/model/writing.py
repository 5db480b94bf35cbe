"""A model file with new values, and otherwise as the user wrote it."""

from collections.abc import Iterable
from typing import Any

import tomlkit

from whereoff.model.model import Model

Key = tuple[str | int, ...]


def with_values(model: Model, values: Iterable[tuple[Key, float]]) -> str:
    """A key leads to a value, to one species' value, or to one of a block's correlations."""
    document: Any = tomlkit.parse(model.text.removeprefix("\ufeff"))
    several: dict[Key, dict[Any, float]] = {}
    for key, value in values:
        if len(key) > 3:
            several.setdefault(key[:3], {})[key[3]] = _short(value)
        elif isinstance(document[key[0]][key[1]], dict):
            document[key[0]][key[1]][key[2]] = _short(value)
        else:
            document[key[0]][key[1]] = _short(value)
    for (part, name, key_name), own in several.items():
        table = tomlkit.inline_table()
        if part != "correlations":
            earlier = document[part][name][key_name]
            ours = {species.casefold() for species in own}
            if isinstance(earlier, dict):
                table.update({k: v for k, v in earlier.items() if k.casefold() not in ours})
            table.update(own)
        document[part][name][key_name] = list(own.values()) if part == "correlations" else table
    return tomlkit.dumps(document)


def _short(value: float) -> float:
    return float(f"{value:.10g}")
