"""How a model's numbers become each subject's parameters: fixed effects, variances and errors.

Every fixed and random effect adds to one transformed parameter. Freeing a parameter in a group is
therefore one more column of weights, and needs no new code.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from whereoff.engine.design import Design
from whereoff.engine.layout import input_names
from whereoff.engine.records import OBSERVATION
from whereoff.model.model import Model, correlation_matrix
from whereoff.model.spec import Parameter, Prior
from whereoff.readers.cells import label_key, tidy_label
from whereoff.readers.observations import optional_numbers
from whereoff.runtime.arrays import Bools, Floats, Ints
from whereoff.runtime.words import listing

MAX_RANDOM_EFFECTS = 60


@dataclass(frozen=True)
class Scale:
    """Between a value as the user gives it and as it is estimated."""

    kind: Literal["log", "logit", "none"] = "log"
    lower: float = 0.0
    upper: float = 1.0

    def forward(self, value: float) -> float:
        if self.kind == "logit":
            return float(special.logit((value - self.lower) / (self.upper - self.lower)))
        # A parameter that is held at 0 gets a log whose exponential is 0.
        return value if self.kind == "none" else float(np.log(value)) if value else -1e3

    def back(self, value: Floats) -> Floats:
        if self.kind == "logit":
            return self.lower + (self.upper - self.lower) * special.expit(value)
        return value if self.kind == "none" else np.exp(np.minimum(value, 700))


@dataclass(frozen=True)
class Coefficient:
    name: str
    key: tuple[str | int, ...]
    """Where it stands in the model file."""
    parameter: str
    slot: int
    """The input that it adds to; for an error term, 0 additive, 1 proportional, 2 correlation."""
    weight: Floats
    """By segment; for an error term, by predicted value."""
    start: float
    scale: Scale = Scale()
    fixed: bool = False
    prior: tuple[float, float] | None = None
    """Mean and SD, on the scale of `start`."""


@dataclass(frozen=True)
class Block:
    """Random effects that are correlated, or a single one."""

    parameters: tuple[str, ...]
    level: Literal["subject", "occasion"]
    start: Floats
    """The Cholesky factor of their covariance."""
    fixed: bool
    repeats: int = 1
    """Once for each occasion."""


@dataclass(frozen=True)
class Population:
    covariates: Floats
    """Segments by inputs, with 0 in the places of the parameters."""
    effects: list[Coefficient]
    blocks: list[Block]
    errors: list[Coefficient]
    eta_slot: Ints
    eta_weight: Floats
    group_size: Floats
    """By predicted value: how many animals it is the mean of."""
    subject_size: Floats

    def base(self, values: Sequence[float] | Floats) -> Floats:
        base = self.covariates.copy()
        for effect, value in zip(self.effects, values, strict=True):
            base[:, effect.slot] += effect.weight * value
        return base

    def cholesky(self, factors: Sequence[Floats]) -> Floats:
        whole, at = np.zeros((len(self.eta_slot),) * 2), 0
        for block, factor in zip(self.blocks, factors, strict=True):
            for _ in range(block.repeats):
                whole[at : at + len(factor), at : at + len(factor)] = factor
                at += len(factor)
        return whole

    def error_terms(self, values: Sequence[float] | Floats) -> Floats:
        """By predicted value: the additive SD, the proportional SD, and the AR(1) correlation."""
        total, present = np.zeros((2, len(self.group_size), 3))
        for term, value in zip(self.errors, values, strict=True):
            total[:, term.slot] += term.weight * value
            present[:, term.slot] += term.weight
        sds = np.exp(np.minimum(total[:, :2], 300)) / np.sqrt(self.group_size)[:, None]
        return np.column_stack([sds, special.expit(total[:, 2])]) * (present > 0)


def populate(model: Model, design: Design) -> Population:
    slots = {name: i for i, name in enumerate(input_names(model))}
    covariates = np.zeros((len(design.segments), len(slots)))
    for name in model.covariates:
        column, is_level, level = name.partition("=")
        covariates[:, slots[name]] = (
            members(model, design, {column: [level]}) if is_level else _needed(design, name)
        )
    effects = [
        effect
        for name, parameter in model.spec.parameters.items()
        for effect in _typical(model, design, name, parameter, slots)
    ]
    for i, effect in enumerate(model.spec.effects):
        label = ", ".join(
            f"{k}={'|'.join(str(tidy_label(v)) for v in vs)}" for k, vs in effect.where.items()
        )
        weight, slot = (
            1.0 * members(model, design, effect.where),
            slots.get(f"{effect.parameter}*", slots[effect.parameter]),
        )
        name, start, prior = (
            f"{effect.parameter}[{label}]",
            np.log(effect.value),
            _prior(effect.prior, Scale()),
        )
        effects.append(
            Coefficient(
                name,
                ("effects", i, "value"),
                effect.parameter,
                slot,
                weight,
                start,
                Scale(),
                effect.fixed,
                prior,
            )
        )
    size = np.nan_to_num(optional_numbers(design.rows.table, "N"), nan=1)
    design.rows.table.refuse(
        pd.isna(design.rows.reason) & (size < 1), "N", "but it counts the animals in a mean."
    )
    size = size[design.row]
    blocks, eta_slot, eta_weight = _random_effects(model, design, slots)
    # The mean of N animals has the mean of their random effects.
    typical_size = pd.Series(size).groupby(design.subject).median().to_numpy()
    eta_weight = eta_weight / np.sqrt(typical_size)[design.segment_subject, None]
    return Population(
        covariates,
        effects,
        blocks,
        list(_errors(model, design)),
        eta_slot,
        eta_weight,
        size,
        typical_size,
    )


def _needed(design: Design, name: str) -> np.ndarray:
    values, rows = design.segments[name], np.zeros(len(design.rows.table), bool)
    rows[design.segments["_row"][values.isna()]] = True
    design.rows.table.refuse(
        rows, name.removesuffix("="), "and this subject has no other value of it."
    )
    return values.to_numpy()


def members(model: Model, design: Design, where: Mapping[str, Sequence[float | str]]) -> Bools:
    """The segments of a subgroup. It may be absent, but not spelt or coded otherwise."""
    inside = np.ones(len(design.segments), bool)
    for column, values in where.items():
        codes, labels = pd.factorize(design.segments[f"{column}="], use_na_sentinel=False)
        keys, wanted = (
            [label_key(str(label)) for label in labels],
            [label_key(str(tidy_label(v))) for v in values],
        )
        for value in filter(str.isalpha, sorted(set(wanted) - set(keys))):
            spelt = any(key.startswith(value) or value.startswith(key) for key in keys)
            if (spelt and not set(wanted) & set(keys)) or all(key.isdecimal() for key in keys):
                has = listing(sorted(map(str, labels)))
                raise model.refusal(
                    f"no row has {column} = {value!r}; the data have {has}. Spell it as they do."
                )
        inside &= np.isin(keys, wanted)[codes]
    return inside


def _prior(prior: Prior | None, scale: Scale) -> tuple[float, float] | None:
    return (scale.forward(prior.median), prior.sd) if prior else None


def _by_species(design: Design, per_species: bool) -> dict[str, Floats]:
    if not per_species:
        return {"": np.ones(len(design.segments))}
    species = _needed(design, "SPECIES=")
    return {name: 1.0 * (species == name) for name in dict.fromkeys(species)}


def _of_species(model: Model, name: str, value: float | dict[str, float], species: str) -> float:
    if not isinstance(value, dict):
        return value
    by_key = {label_key(key): own for key, own in value.items()}
    if label_key(species) not in by_key:
        raise model.refusal(f"{name} has no value for {species}. Add one.")
    return by_key[label_key(species)]


def _typical(
    model: Model, design: Design, name: str, parameter: Parameter, slots: dict[str, int]
) -> Iterator[Coefficient]:
    scale, key = Scale(parameter.transform, parameter.lower, parameter.upper), ("parameters", name)
    for species, weight in _by_species(design, parameter.per_species).items():
        value = _of_species(model, name, parameter.value, species)
        label, place = (
            (f"{name}[{species}]", (*key, "value", species)) if species else (name, (*key, "value"))
        )
        prior = _prior(parameter.prior, scale)
        yield Coefficient(
            label,
            place,
            name,
            slots[name],
            weight,
            scale.forward(value),
            scale,
            parameter.fixed,
            prior,
        )
    if parameter.allometry is not None:
        kilograms, rows = _needed(design, "WT"), np.zeros(len(design.rows.table), bool)
        rows[design.segments["_row"][kilograms <= 0]] = True
        design.rows.table.refuse(rows, "WT", "but a weight must be positive.")
        weight, slot = (
            np.log(kilograms / model.spec.reference_weight),
            slots.get(f"{name}*", slots[name]),
        )
        yield Coefficient(
            f"{name} exponent",
            (*key, "allometry"),
            name,
            slot,
            weight,
            parameter.allometry,
            Scale("none"),
            not parameter.fit_allometry,
        )


def _random_effects(
    model: Model, design: Design, slots: dict[str, int]
) -> tuple[list[Block], Ints, Floats]:
    parameters, blocks = model.spec.parameters, []
    correlated = {block.parameters[0]: block for block in model.spec.correlations}
    later = {name for block in correlated.values() for name in block.parameters[1:]}
    for name, one in parameters.items():
        if name in correlated:
            names = tuple(correlated[name].parameters)
            factor = np.linalg.cholesky(correlation_matrix(correlated[name]))
            blocks.append(
                Block(
                    names,
                    "subject",
                    factor * [[parameters[n].subject_sd] for n in names],
                    one.fixed_sd,
                )
            )
        elif one.subject_sd and name not in later:
            blocks.append(Block((name,), "subject", np.array([[one.subject_sd]]), one.fixed_sd))
    columns = [
        (name, np.ones(len(design.segments))) for block in blocks for name in block.parameters
    ]
    for name, one in parameters.items():
        if one.occasion_sd:
            labels = pd.Series(_needed(design, "OCC=")).groupby(design.segment_subject)
            occasion = labels.transform(lambda own: pd.factorize(own)[0]).to_numpy(int)
            blocks.append(
                Block(
                    (name,),
                    "occasion",
                    np.array([[one.occasion_sd]]),
                    one.fixed_sd,
                    occasion.max() + 1,
                )
            )
            columns += [
                (name, 1.0 * (occasion == i))
                for i in range(min(occasion.max(), MAX_RANDOM_EFFECTS) + 1)
            ]
    if len(columns) > MAX_RANDOM_EFFECTS:
        raise model.refusal(
            f"with its occasions, it passes the limit of {MAX_RANDOM_EFFECTS} random effects."
        )
    weight = np.array([weight for _, weight in columns]).reshape(-1, len(design.segments)).T
    return (
        blocks,
        np.array([slots[name] for name, _ in columns], dtype=np.int64),
        np.ascontiguousarray(weight),
    )


def _errors(model: Model, design: Design) -> Iterator[Coefficient]:
    records = design.schedule.records
    segment = records["segment"][records["kind"] == OBSERVATION]
    for output, (name, observation) in enumerate(model.spec.observations.items()):
        for key, values in observation.terms.items():
            proportional = key == "proportional_sd" or (
                key == "sd" and observation.error == "proportional"
            )
            slot, scale = (2, Scale("logit")) if key == "ar1" else (int(proportional), Scale())
            for species, weight in _by_species(design, observation.per_species).items():
                rows = weight[segment] * (design.output == output)
                if rows.any():
                    value = _of_species(model, f"{name} {key}", values, species)
                    label = f"{name} {key}" + f"[{species}]" * bool(species)
                    place = ("observations", name, key, *filter(None, [species]))
                    yield Coefficient(
                        label,
                        place,
                        name,
                        slot,
                        rows,
                        scale.forward(value),
                        scale,
                        observation.fixed or not value,
                    )
