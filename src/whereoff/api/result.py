"""What every diagnosis returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from whereoff.report.answers import Answer
from whereoff.runtime.folder import Content, write_folder


@dataclass(frozen=True, repr=False)
class Result(ABC):
    main_file: ClassVar[str] = "report.html"
    note: str | None = field(default=None, kw_only=True)
    """Shown at the top of the report."""

    @property
    @abstractmethod
    def answer(self) -> Answer:
        """The headline and the sentences that the report opens with."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The content of results.json."""

    @abstractmethod
    def files(self) -> Mapping[str, Content]:
        """The content of the result folder, by file name."""

    def write(self, folder: str | PathLike[str]) -> Path:
        """Write the result folder, and return the path of its main file.

        Earlier results in the folder are replaced whole. No other file is touched.
        """
        write_folder(Path(folder), self.files())
        return Path(folder) / self.main_file

    def __repr__(self) -> str:
        return "\n".join([self.answer.headline, *(f"- {line}" for line in self.answer.details)])
