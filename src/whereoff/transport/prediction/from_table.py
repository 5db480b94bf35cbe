"""A new species' clearance and volume from a table of the others', in one compartment."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from whereoff.dataset.dataset import Dataset, dataset_of
from whereoff.engine.problem import prepare
from whereoff.engine.solver import TOLERANCE
from whereoff.model.model import Model, model_of_text
from whereoff.results.reasons import Reason
from whereoff.runtime.errors import InputError
from whereoff.transport.grouped_design import GroupedDesign
from whereoff.transport.prediction.draws import ParameterDraws, uniforms
from whereoff.transport.prediction.given import Given
from whereoff.transport.prediction.learning import EXPONENTS
from whereoff.transport.prediction.new_design import Regimen
from whereoff.transport.prediction.references import Disposition, Reference
from whereoff.transport.prediction.species_table import SpeciesTable, species_table
from whereoff.transport.reference import spelt_as
from whereoff.transport.species_data import merged_values, with_species_data

_MODEL = """equations = '''
d/dt(central) = -CL / VSS * central
conc = central / VSS
'''
[parameters]
CL = {{ value = 1.0, allometry = 0.75{} }}
VSS = {{ value = 1.0, allometry = 1.0{} }}
[doses]
iv = {{ into = "central" }}
[observations.conc]
error = "lognormal"
sd = 0.2
{}"""


class TabledSpecies:
    def __init__(self, table: Dataset, measured: Dataset | None) -> None:
        self.table = own = species_table(table)
        self.source = replace(table, joined=tuple(measured.sources({}))) if measured else table
        table.refuse(
            pd.Series(own.species).duplicated().to_numpy(),
            "SPECIES",
            "a second time. Give one row each, of one drug.",
        )
        if not (has_values := np.isfinite(own.logs).any(axis=0)).any():
            raise InputError(f"{table.name} has no value of CL or VSS.")
        stated = {
            bool(u) for u, logs in zip(own.units, own.logs, strict=True) if np.isfinite(logs).any()
        }
        if len(stated) > 1:
            raise InputError(f"{table.name} has a unit for one of CL and VSS. State both.")
        has_units = stated.pop()
        units = [f', unit = "{unit}"' * has_units for unit in ("L/h/kg^0.75", "L/kg")]
        text = _MODEL.format(*units, 'unit = "mg/L"' * has_units)
        model = model_of_text(text, table.name)
        self.model = _with_unbound(with_species_data(model, measured) if measured else model, own)
        who = pd.DataFrame(
            {"ID": range(len(own.species)), "SPECIES": own.species, "WT": own.weights}
        )[has_values]
        half_life = pd.Series(np.exp(own.logs[1] - own.logs[0])).median()
        rows = [
            who.assign(TIME=0.0, EVID=1, AMT=who["WT"], ROUTE="iv"),
            who.assign(TIME=3 * np.nan_to_num(half_life, nan=1), EVID=0, DV=1.0),
        ]
        study = dataset_of(pd.concat(rows).sort_values(["ID", "TIME"]), table.name)
        self.grouped = GroupedDesign(
            prepare(study, self.model, TOLERANCE, None, ["WT", "SPECIES="]), "SPECIES"
        )
        """A stand-in for a study, which tells what may be given of the new species."""

    def own_group(self, given: Given) -> str | None:
        return given.species if given.species in self.grouped.groups else None

    def draws(
        self, subject: Regimen, reference: Reference, seed: int, size: int, alone: bool = False
    ) -> ParameterDraws:
        table, given, groups = self.table, subject.given, self.grouped.groups
        places = [list(table.species).index(group) for group in groups if group != given.species]
        points = uniforms(seed, size, 3 + table.logs.size + len(given.log_errors))
        noise = special.ndtri(points[:, 3:])
        logs = table.logs + table.errors * noise[:, : table.logs.size].reshape(
            size, *table.logs.shape
        )
        scaled, found = np.full((size, 2), np.nan), ParameterDraws({}, {}, size=size)
        if places:
            weights = np.append(table.weights[places], subject.weight)
            measured = [
                [
                    self.model.spec.species_data.get(n, {}).get(table.species[i], np.nan)
                    for i in places
                ]
                for n in ("FU", "FU_SE")
            ]
            disposition = Disposition(
                [*table.species[places], given.species],
                weights,
                np.append(measured[0], given.unbound[0]),
                np.append(np.divide(measured[1], measured[0]), given.unbound[1]),
                logs[..., places],
                EXPONENTS[:, None] * np.log(weights),
            )
            new, basis = disposition.extrapolated(reference, points[:, :3], np.zeros(2))
            scaled = new - disposition.expected[:, -1]
            found = replace(found, reference=basis, methods=disposition.usual_methods())
        bases = dict.fromkeys(self.model.spec.parameters, Reason("interval.reference"))
        for at in np.flatnonzero((table.species == self.own_group(given)) & (not alone)):
            for i in np.flatnonzero(np.isfinite(table.logs[:, at])):
                scaled[:, i] = logs[:, i, at] - EXPONENTS[i] * np.log(table.weights[at])
                bases[list(bases)[i]] = Reason("interval.own_error")
            if np.isfinite(table.logs[:, at]).all() or not places:
                found = replace(found, reference=Reason("reference.own_data"))
        errors = zip(given.log_errors.items(), noise[:, table.logs.size :].T, strict=True)
        return replace(
            found,
            levels={
                i: scaled[:, i] for i, name in enumerate(bases) if name not in given.parameters
            },
            log_errors={name: error * z for (name, error), z in errors},
            bases=bases | {name: basis for name, (_, basis) in given.parameters.items()},
        )


def _with_unbound(model: Model, table: SpeciesTable) -> Model:
    """Return the model with the table's unbound fractions, and any that were given beside it."""
    found = {
        name: {spelt_as(one, table.species) or one: value for one, value in values.items()}
        for name, values in model.spec.species_data.items()
    }
    for name, values in (("FU", table.unbound), ("FU_SE", table.unbound * table.unbound_error)):
        own = {
            one: float(value) for one, value in zip(table.species, values, strict=True) if value > 0
        }
        if merged := merged_values(found.get(name, {}), own, name, "--species-data", "the table"):
            found[name] = merged
    return model.revised(species_data=found)
