"""A dataset and a model file, read and checked against each other."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

from whereoff.dataset.checks import check_dataset
from whereoff.dataset.dataset import Dataset
from whereoff.dataset.rescaling import Wanted
from whereoff.dataset.subjects import IdRule
from whereoff.engine.checks import check_rows
from whereoff.engine.design import classify
from whereoff.engine.inputs import OfModels, with_one_clock
from whereoff.model.model import Model, read_model
from whereoff.readers.contents import Hints
from whereoff.readers.load import Input, load
from whereoff.results.provenance import Source
from whereoff.runtime.errors import InputError
from whereoff.transport.prediction.references import NO_REFERENCE, Reference
from whereoff.transport.prediction.species_table import past_drugs
from whereoff.transport.species_data import check_against, with_species_data


def read_inputs(
    data: Input,
    model: str | PathLike[str],
    columns: Mapping[str, str] | None,
    ids: str | None,
    units: Mapping[str, str] | None = None,
    species_data: "Input | None" = None,
) -> tuple[Dataset, Model, IdRule | None]:
    """Return the dataset, checked and in the model's units; the model; and the rule for IDs."""
    if ids not in (None, "runs", "labels"):
        raise InputError(f"--ids is {ids!r}. Give runs or labels.")
    found, rule = read_model(Path(model)), cast(IdRule | None, ids)
    measured = None if species_data is None else load(species_data, "the species data").table
    if measured is not None:
        found = with_species_data(found, measured)
    hints = Hints(columns=columns or {}, units=units or {}, wanted=OfModels([found]))
    table = with_one_clock(load(data, "the data", hints).data(), found)
    check_dataset(table, rule)
    if measured is not None:
        check_against(found, table, measured)
        table = replace(table, joined=(*table.joined, *measured.sources({})))
    check_rows(classify(table, found, rule), found)
    return table, found, rule


def read_reference(reference: "Input | None") -> tuple[Reference, list[Source]]:
    if reference is None or (isinstance(reference, str) and reference.casefold() == NO_REFERENCE):
        return Reference(name=None if reference is None else NO_REFERENCE), []
    table = load(reference, "the reference", Hints(wanted=Wanted())).table
    return Reference(past_drugs(table), table.name), table.sources({})
