"""A model file with new values, and otherwise as the user wrote it."""

from collections.abc import Iterable, Mapping
from typing import Any

import tomlkit
from tomlkit.items import AoT

from whereoff.model.model import Model
from whereoff.model.spec import ModelFile

Key = tuple[str | int, ...]


def with_values(model: Model, values: Iterable[tuple[Key, float]]) -> str:
    """A key leads to a value, to one species' value, or to one place in a list."""
    document: Any = tomlkit.parse(model.text.removeprefix("\ufeff"))
    _bring_into_line(document, model.spec)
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
        is_list = all(isinstance(place, int) for place in own)
        if not is_list:
            earlier = document[part][name][key_name]
            ours = {species.casefold() for species in own}
            if isinstance(earlier, dict):
                table.update({k: v for k, v in earlier.items() if k.casefold() not in ours})
            table.update(own)
        document[part][name][key_name] = list(own.values()) if is_list else table
    return tomlkit.dumps(document)


def _bring_into_line(document: Any, spec: ModelFile) -> None:
    """Write down what a revision changed: equations, parameters, species data and effects."""
    stated = ModelFile.model_validate(document.unwrap())
    if spec.equations != stated.equations:
        document["equations"] = tomlkit.string(f"\n{spec.equations}", multiline=True)
    for name, parameter in spec.parameters.items():
        if parameter != stated.parameters.get(name):
            keys = parameter.model_dump(exclude_defaults=True)
            document.setdefault("parameters", tomlkit.table())[name] = _inline(keys)
    for name, values in spec.species_data.items():
        if values != stated.species_data.get(name):
            document.setdefault("species_data", tomlkit.table())[name] = _inline(values)
    for effect in spec.effects[len(stated.effects) :]:
        keys = effect.model_dump(exclude_defaults=True)
        where = {name: own[0] if len(own) == 1 else own for name, own in effect.where.items()}
        keys |= {"where": _inline(where)} if where else {}
        effects = document.setdefault("effects", tomlkit.aot())
        effects.append(keys if isinstance(effects, AoT) else _inline(keys))


def _inline(keys: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(keys)
    return table


def _short(value: float) -> float:
    return float(f"{value:.10g}")
