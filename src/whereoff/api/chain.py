"""Which interface in a chain of models is the first to miss?"""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from whereoff.api.result import Report
from whereoff.chain.diagnosis import ChainDiagnosis, diagnose
from whereoff.chain.examination import examine
from whereoff.planning import chain_power
from whereoff.planning.calibration import calibration
from whereoff.planning.results import check_runs
from whereoff.report import answers, contents, review
from whereoff.report.chain_answers import chain_answer
from whereoff.report.html import Page
from whereoff.report.plain import csv_bytes
from whereoff.runtime.provenance import provenance
from whereoff.runtime.seeds import DEFAULT_SEED


@dataclass(frozen=True, repr=False)
class ChainResult(Report):
    command = "chain"
    diagnosis: ChainDiagnosis

    def _answer(self) -> answers.Answer:
        return chain_answer(self.diagnosis)

    def _content(self) -> dict[str, Any]:
        return contents.chain_content(self.diagnosis)

    def _review(self) -> review.Review:
        return review.of_chain(self.diagnosis)

    def _page(self) -> Page:
        from whereoff.report.pages import chain_page  # Matplotlib is slow to load.

        return chain_page(self.diagnosis)

    def _further_files(self) -> dict[str, bytes]:
        rows = pd.concat(
            {one.name: one.rows for one in self.diagnosis.interfaces}, names=["interface"]
        )
        return {"residuals.csv": csv_bytes(rows.reset_index("interface"))}


def diagnose_chain(
    path: str | PathLike[str],
    *,
    tables: Mapping[str, pd.DataFrame] | None = None,
    seed: int = DEFAULT_SEED,
    calibrate: int | None = None,
) -> ChainResult:
    """Compare prediction and evidence at each interface of a chain file, in order.

    `tables` gives DataFrames to use in place of the files of these names. `calibrate` checks
    the tests on that many replicates of the chain.
    """
    check_runs("--calibrate", calibrate)
    examined, sources = examine(Path(path), tables or {}, seed)
    found = diagnose(Path(path), examined, provenance(sources, seed, {}))
    if calibrate is None:
        return ChainResult(found)
    scores = chain_power.clean(examined, calibrate, found.provenance)
    method = "drawing each interface's observed side from its prediction, with no stage refitted"
    return ChainResult(found, calibration=calibration(method, scores, found.findings))
