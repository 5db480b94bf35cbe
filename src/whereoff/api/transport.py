"""Which parameter does not carry across species?"""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from whereoff.api.fitting import FitResult
from whereoff.api.models import read_inputs
from whereoff.api.species import SpeciesResult
from whereoff.readers.load import Input
from whereoff.report import transport
from whereoff.report.answers import Answer
from whereoff.report.plain import csv_bytes
from whereoff.runtime.errors import InputError
from whereoff.runtime.jobs import one_blas_thread
from whereoff.runtime.provenance import provenance
from whereoff.species.options import Options
from whereoff.species.transport.diagnosis import ModelDiagnosis, diagnose
from whereoff.species.transport.inputs import setting_of


@dataclass(frozen=True, repr=False)
class ModelResult(SpeciesResult):
    diagnosis: ModelDiagnosis
    fit: FitResult
    """Of the model as given."""

    @property
    def revised_model(self) -> str | None:
        """The content of revised.toml: the model file with the best lead, fitted."""
        return self.diagnosis.revised

    @property
    def answer(self) -> Answer:
        return transport.answer(self.diagnosis)

    def to_dict(self) -> dict[str, Any]:
        return transport.content(self.diagnosis, self.fit.summary)

    def files(self) -> dict[str, bytes]:
        from whereoff.report.transport_page import files  # Matplotlib is slow to load.

        texts = {"fitted.toml": self.fit.model_text, "revised.toml": self.revised_model}
        return (
            files(self.diagnosis, self.fit.summary, self.note)
            | {name: text.encode() for name, text in texts.items() if text}
            | {"estimates.csv": csv_bytes(self.fit.estimates)}
        )


def diagnose_model(
    data: Input,
    model: str | PathLike[str],
    options: Options,
    quick: bool,
    predict: Mapping[str, object] | None,
) -> ModelResult:
    for name in ("scale", "outcome", "posterior"):
        if getattr(options, name):
            raise InputError(
                f"--{name} describes another tool's output. With --model, leave it out."
            )
    table, stated, _ = read_inputs(data, model, options.columns, options.ids)
    setting = setting_of(table, stated, options)
    settings = options.settings() | {"quick": quick, "predict": predict}
    sources = [*table.sources(setting.study.bound.design.rows.dropped()), stated.source]
    made_from = provenance(sources, options.seed, settings)
    with one_blas_thread():
        found, fit = diagnose(setting, options, quick, predict, made_from)
    return ModelResult(found, FitResult(fit, made_from))
