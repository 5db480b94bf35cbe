"""Delimited text as people and programs save it: where the header is, and how cells are split."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from charset_normalizer import from_bytes

from whereoff.readers.cells import BELOW_LIMIT, is_missing, is_number
from whereoff.runtime.errors import InputError

_HEAD_BYTES = 1 << 20
_HEAD_LINES = 200
_DELIMITERS = "\t;,|"

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    path: Path
    encoding: str
    delimiter: str | None
    """None for runs of white space."""
    header: list[str]
    skipped_lines: int
    """The title, the header and a row of units."""
    sample: list[Line]
    """The first rows of data."""

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """The text from the first row of data on."""
        with _open_bytes(self.path) as raw, io.TextIOWrapper(raw, self.encoding) as stream:
            for _ in range(self.skipped_lines):
                stream.readline()
            yield stream


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} mixes text encodings. Save it again as UTF-8.") from error
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {reason}. Give a whole text file.") from error


def decode_head(path: Path) -> tuple[str, str, bool]:
    """The start of a file as text, its encoding, and whether that is the whole file."""
    with _open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    whole = len(head) < _HEAD_BYTES
    if not whole:  # End on a line, not inside a character.
        head = head[: (head.rfind(b"\n") + 2) // 2 * 2 if b"\0" in head else head.rfind(b"\n")]
    match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file. Save it as CSV.")
    return str(match), "utf-8-sig" if match.encoding == "utf_8" else match.encoding, whole


def split_lines(lines: Iterable[str], delimiter: str | None, first: int = 1) -> Iterator[Line]:
    """Each row that is neither blank nor a comment, with its line number."""
    if delimiter is None:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter or " ", skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        is_comment = bool(cells) and cells[0].startswith("#") and not any(map(is_number, cells[1:]))
        if any(cells) and not is_comment:
            yield reader.line_num + first - 1, cells


def find_layout(path: Path) -> Layout:
    text, encoding, whole = decode_head(path)
    lines = io.StringIO(text, newline=None).readlines()[: None if whole else -1][:_HEAD_LINES]
    # NONMEM datasets hide their header from NONMEM behind a comment mark.
    lines = [line[1:] if line[:3].upper() == "#ID" else line for line in lines]
    delimiter = _delimiter(lines)
    try:
        rows = list(split_lines(lines, delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Save it as CSV.") from error
    at = _header_position(path, rows)
    body = rows[at + 1 :]
    if _starts_with_units(body):
        return Layout(path, encoding, delimiter, rows[at][1], body[0][0], body[1:])
    return Layout(path, encoding, delimiter, rows[at][1], rows[at][0], body)


def _delimiter(lines: list[str]) -> str | None:
    # Lines from the middle, since titles and footnotes have no delimiters to count. Quotes go,
    # because the sniffer would trust whichever character follows one.
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    middle = "".join(filled[len(filled) // 2 :][: max(1, len(filled) // 4)])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        unquoted = "".join(middle.split('"')[::2]).replace("'", "")
        return sniffer.sniff(unquoted, _DELIMITERS).delimiter
    except csv.Error:
        return next((mark for mark in _DELIMITERS if mark in middle), None)


def _header_position(path: Path, rows: list[Line]) -> int:
    if not rows:
        raise InputError(f"{path} is empty. Give a table with a header row and data.")
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda w: (widths[w], w))
    for position, (_, cells) in enumerate(rows):
        named = [cell for cell in cells if cell]
        if len(cells) >= width - (not rows[-1][1][-1]) and len(named) > width / 2:
            if 2 * sum(map(is_number, named)) < len(named):
                return position
            break
    raise InputError(f"{path} has no header row that fits its data. Name every column in one row.")


def _starts_with_units(body: list[Line]) -> bool:
    """A row with no number in it, and with text above a column of numbers."""
    if len(body) < 2 or any(map(is_number, body[0][1])):
        return False
    return any(
        is_number(below) and not is_missing(cell) and not BELOW_LIMIT.fullmatch(cell)
        for cell, below in zip(body[0][1], body[1][1], strict=False)
    ) and any(is_missing(cell) or cell[0] in "([" or "/" in cell for cell in body[0][1])
