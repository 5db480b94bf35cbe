"""Which interface in a chain of models is the first to miss?"""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from whereoff.api.result import Result
from whereoff.chain.diagnosis import ChainDiagnosis, diagnose
from whereoff.report import answers, contents
from whereoff.runtime.seeds import DEFAULT_SEED


@dataclass(frozen=True, repr=False)
class ChainResult(Result):
    diagnosis: ChainDiagnosis

    @property
    def answer(self) -> answers.Answer:
        return answers.chain_answer(self.diagnosis)

    def to_dict(self) -> dict[str, Any]:
        return contents.chain_content(self.diagnosis)

    def files(self) -> dict[str, bytes]:
        from whereoff.report.pages import chain_files  # Matplotlib is slow to load.

        return chain_files(self.diagnosis, self.note)


def diagnose_chain(
    path: str | PathLike[str],
    *,
    tables: Mapping[str, pd.DataFrame] | None = None,
    seed: int = DEFAULT_SEED,
) -> ChainResult:
    """Compare prediction and evidence at each interface of a chain file, in order.

    `tables` gives DataFrames to use in place of the files of these names.
    """
    return ChainResult(diagnose(Path(path), tables or {}, seed))
