"""Do species-specific estimates of a parameter differ?"""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from whereoff.api.result import Report
from whereoff.readers.contents import Hints
from whereoff.readers.covariance import select_parameters
from whereoff.readers.load import Input, load
from whereoff.report import answers, contents, review
from whereoff.report.html import Page
from whereoff.species.estimates import EstimatesComparison, compare


@dataclass(frozen=True, repr=False)
class EstimatesResult(Report):
    command = "estimates"
    comparison: EstimatesComparison

    def _answer(self) -> answers.Answer:
        return answers.estimates_answer(self.comparison)

    def _content(self) -> dict[str, Any]:
        return contents.estimates_content(self.comparison)

    def _review(self) -> review.Review:
        return review.OF_ESTIMATES

    def _page(self) -> Page:
        from whereoff.report.pages import estimates_page  # Matplotlib is slow to load.

        return estimates_page(self.comparison)


def compare_estimates(
    table: Input,
    covariance: "Input | None" = None,
    *,
    by: str = "SPECIES",
    log: bool = False,
    columns: dict[str, str] | None = None,
    parameters: dict[str, str] | None = None,
) -> EstimatesResult:
    """Contrasts and a meta-analysis of the columns SPECIES, ESTIMATE and SE.

    `covariance` is a square table with a species above each column. With `log`, the estimates,
    their errors and their covariance are those of natural logs. Where `table` is a fit of NONMEM,
    Monolix or nlmixr2, `parameters` says which of its parameters is each species' estimate.
    """
    if isinstance(covariance, pd.DataFrame) and covariance.index.dtype.kind != "i":
        covariance = covariance.rename_axis(by)
    matrix = None if covariance is None else load(covariance, "the covariance").table
    contents = load(table, "the estimates", Hints(columns=columns or {}))
    estimates = contents.table
    if parameters or "estimates" in contents.parts:
        estimates, own = select_parameters(contents, parameters or {}, by)
        matrix = matrix or own
    return EstimatesResult(compare(estimates, matrix, by, log))
