"""Which species does a model miss in?"""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from whereoff.api.result import Result
from whereoff.readers.replicates import open_long
from whereoff.readers.table import TableLike, read_table
from whereoff.report import answers, contents
from whereoff.runtime.seeds import DEFAULT_SEED
from whereoff.species.diagnosis import SpeciesDiagnosis, diagnose
from whereoff.species.options import Options


@dataclass(frozen=True, repr=False)
class SpeciesResult(Result):
    diagnosis: SpeciesDiagnosis

    @property
    def residuals(self) -> pd.DataFrame:
        """The content of residuals.csv."""
        return self.diagnosis.residuals.copy()

    @property
    def answer(self) -> answers.Answer:
        return answers.species_answer(self.diagnosis)

    def to_dict(self) -> dict[str, Any]:
        return contents.species_content(self.diagnosis)

    def files(self) -> dict[str, bytes]:
        from whereoff.report.pages import species_files  # Matplotlib is slow to load.

        return species_files(self.diagnosis, self.note)


def diagnose_species(
    data: TableLike,
    simulations: "TableLike | None" = None,
    *,
    held_out: bool = False,
    seed: int = DEFAULT_SEED,
    **options: Any,
) -> SpeciesResult:
    """Find the species, and the subgroups within them, where predictions miss.

    `data` has ID, SPECIES and a residual or a prediction; `simulations` holds replicates of it.
    Each is a path or a DataFrame. `held_out` says that the data were not used in the fit.

    `options` are those of the command line (`by`, `columns`, `within`, `scale`, `outcome`,
    `margin`, `margin_sd`, `lloq`, `censoring`, `posterior`, `factors`, `accept`), and `checks`:
    your own discrepancies by name, each a function from a DataFrame to one number.
    """
    settings = Options(held_out=held_out, seed=seed, **options)
    table = read_table(data, "the data")
    replicates = None if simulations is None else open_long(simulations, "the simulations")
    return SpeciesResult(diagnose(table, replicates, settings))
