"""Do species-specific estimates of a parameter differ?"""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from whereoff.api.result import Result
from whereoff.readers.table import TableLike, read_table
from whereoff.report import answers, contents
from whereoff.species.estimates import EstimatesComparison, compare


@dataclass(frozen=True, repr=False)
class EstimatesResult(Result):
    comparison: EstimatesComparison

    @property
    def answer(self) -> answers.Answer:
        return answers.estimates_answer(self.comparison)

    def to_dict(self) -> dict[str, Any]:
        return contents.estimates_content(self.comparison)

    def files(self) -> dict[str, bytes]:
        from whereoff.report.pages import estimates_files  # Matplotlib is slow to load.

        return estimates_files(self.comparison, self.note)


def compare_estimates(
    table: TableLike,
    covariance: "TableLike | None" = None,
    *,
    by: str = "SPECIES",
    log: bool = False,
    columns: dict[str, str] | None = None,
) -> EstimatesResult:
    """Contrasts and a meta-analysis of the columns SPECIES, ESTIMATE and SE.

    `covariance` is a square table with a species above each column. With `log`, the estimates,
    their errors and their covariance are those of natural logs.
    """
    if isinstance(covariance, pd.DataFrame) and covariance.index.dtype.kind != "i":
        covariance = covariance.rename_axis(by)
    matrix = None if covariance is None else read_table(covariance, "the covariance")
    estimates = read_table(table, "the estimates").renamed(columns or {})
    return EstimatesResult(compare(estimates, matrix, by, log))
