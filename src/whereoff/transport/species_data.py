"""Properties that were measured in each species, from a table into the model."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from whereoff.comparison.units import factor_or_none
from whereoff.dataset.cells import label_key
from whereoff.dataset.checks import check_groups
from whereoff.dataset.columns import column_key, known_name, split_unit
from whereoff.dataset.dataset import Dataset
from whereoff.dataset.units import quantities, split_units
from whereoff.model.model import Model
from whereoff.model.units import ModelUnits
from whereoff.runtime.arrays import Floats
from whereoff.runtime.errors import InputError, suggest
from whereoff.transport.reference import spelt_as
from whereoff.transport.rules import ERROR_SUFFIX

_ROUNDING = 0.05
"""Two statements of one value may be rounded differently."""


_ERROR = re.compile(r"[_ .](SE|SEM|SD)$")
_NO_VALUE = re.compile(
    r"^(PPB|BOUND|SE|SEM|SD)$|(^|[_ .])(CV|RSE|CI\d*|LOW(ER)?|HIGH|UPPER|MIN|MAX|N)$"
)
_NUMBER_AND_MORE = re.compile(r"\s*([<>~]\s*[\d.]|[\d.]+\s*(\u00b1|\+/?-|\())")


def with_species_data(model: Model, table: Dataset) -> Model:
    """Return the model with each numeric column of the table, in the unit that it takes that in."""
    species = table.labels("SPECIES")
    table.refuse(pd.isna(species), "SPECIES", "but every row needs one.")
    check_groups(table, "SPECIES")
    table.refuse(
        pd.Series(species).duplicated().to_numpy(), "SPECIES", "a second time. Give one row each."
    )
    found = dict(model.spec.species_data)
    for column in measured_columns(table):
        name, values = _name(model, column), _values(model, table, column)
        own = {
            one: float(value) for one, value in zip(species, values, strict=True) if value == value
        }
        found[name] = merged_values(found.get(name, {}), own, name, model.source.name, table.name)
        if (stated := model.spec.parameters.get(name)) and stated.fixed:
            model = _held_by_species(model, name, found[name], table)
    if found == model.spec.species_data and not measured_columns(table):
        raise InputError(f"{table.name} has no column of numbers beside SPECIES, such as FU.")
    for name in found:
        if name.endswith(ERROR_SUFFIX) and name.removesuffix(ERROR_SUFFIX) not in found:
            raise InputError(f"{table.name} has {name}, but no {name.removesuffix(ERROR_SUFFIX)}.")
    return model.revised(species_data=found)


def measured_columns(table: Dataset) -> list[str]:
    """Return the columns that mean to give numbers. The others are notes, units or counts."""
    found = []
    for name in table.columns:
        key = column_key(split_unit(name)[0])
        if name == table.find("SPECIES") or key == "N":
            continue
        has_number = np.isfinite(split_units(table, name)[0].numbers_where_possible(name)).any()
        if has_number or any(_NUMBER_AND_MORE.match(str(cell)) for cell in table.cells(name)):
            if _NO_VALUE.search(key):
                raise InputError(
                    f"{table.name} has {name}, which is neither a property nor its error. Give an "
                    "unbound fraction as FU, and its error as FU_SE, or as FU_SD with N."
                )
            found.append(name)
    return found


def _name(model: Model, column: str) -> str:
    """As the model spells it, if it does."""
    key = column_key(split_unit(column)[0])
    base, suffix = _ERROR.sub("", key), ERROR_SUFFIX * bool(_ERROR.search(key))
    known = [*model.covariates, *model.spec.parameters, *model.spec.species_data]
    return next((name for name in known if column_key(name) == base), base) + suffix


def _values(model: Model, table: Dataset, column: str) -> Floats:
    values, units = quantities(table, column)
    name = _name(model, column).removesuffix(ERROR_SUFFIX)
    is_error, own = name != _name(model, column), column
    if is_error and table.has(name):  # An error with no unit has that of its value.
        own, theirs = name, quantities(table, name)[1]
        units = np.where(pd.isna(units), theirs, units)
    stated = model.spec.parameters.get(name)
    is_its_value = stated and (stated.fixed or stated.allometry is None)
    target = ModelUnits(model).stated.get(known_name(name)) or (
        stated and is_its_value and stated.unit
    )
    target = target or next(filter(None, quantities(table, own)[1]), None)
    given = np.isfinite(values)
    table.refuse(
        given & pd.isna(units) & pd.notna(units[given]).any(),
        column,
        "without a unit, where others have one.",
    )
    for unit in set(filter(None, units[given])):
        factor = (
            0.01 if unit == "%" else factor_or_none(unit, str(target), model.spec.molecular_weight)
        )
        if factor is None and unit != target:
            table.refuse(units == unit, column, f"in {unit}, which does not convert to {target}.")
        values[units == unit] *= factor or 1
    if is_error and column_key(split_unit(column)[0]).endswith("SD") and table.has("N"):
        table.refuse(given & ~(table.numbers("N") >= 1), "N", "but an SD needs its count.")
        values /= np.sqrt(table.numbers("N"))
    table.refuse((values < 0) & is_error, column, "but a standard error is not negative.")
    if column_key(name) == "FU" and not is_error:
        why = (
            "but an unbound fraction lies above 0 and up to 1. For percent, write FU (%) above it."
        )
        table.refuse((values <= 0) | (values > 1), column, why)
    return values


def merged_values(
    stated: Mapping[str, float], given: dict[str, float], name: str, first: str, second: str
) -> dict[str, float]:
    """Return the values by species of two sources, which must agree where both have one."""
    keys = {label_key(species): species for species in given}
    for species, value in stated.items():
        own = given.get(keys.get(label_key(species), ""), value)
        if not math.isclose(own, value, rel_tol=_ROUNDING):
            raise InputError(
                f"{first} has {name} {value:g} for {species}, and {second} has {own:g}. "
                "Correct one."
            )
    return {one: value for one, value in stated.items() if label_key(one) not in keys} | given


def _held_by_species(model: Model, name: str, values: dict[str, float], table: Dataset) -> Model:
    stated = model.spec.parameters[name].value
    if not isinstance(stated, dict):
        raise model.refusal(
            f"it holds {name} at one value, and {table.name} gives one for each species. Remove "
            f"the parameter, and the equations take {name} from that table."
        )
    return model.with_parameters(
        {name: {"value": merged_values(stated, values, name, model.source.name, table.name)}}
    )


def check_against(model: Model, data: Dataset, table: Dataset) -> None:
    """Stop if a studied species has no row, or if the dataset states another value for it."""
    species, rows = data.labels("SPECIES"), {label_key(one): one for one in table.labels("SPECIES")}
    studied = list(filter(None, dict.fromkeys(species)))
    if not any(spelt_as(one, studied) for one in rows.values()):
        return  # It is of the species to predict alone.
    for one in studied:
        if label_key(one) not in rows:
            raise InputError(f"{table.name} has no row for {one}. {suggest(one, rows.values())}")
        for name in filter(data.has, model.spec.species_data):
            own = data.numbers(name)[species == one]
            own, value = (
                own[np.isfinite(own)],
                model.spec.species_data[name].get(rows[label_key(one)]),
            )
            if (
                value
                and len(own)
                and not own.min() * (1 - _ROUNDING) <= value <= own.max() * (1 + _ROUNDING)
                and name != "WT"
            ):
                raise InputError(
                    f"{table.name} has {name} {value:g} for {one}, and {data.name} has "
                    f"{np.median(own):g}. Correct one."
                )
