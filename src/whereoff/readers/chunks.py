"""Large delimited text, parsed a few megabytes at a time and only in the columns that are wanted."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from whereoff.readers.cells import MISSING

CHUNK_BYTES = 1 << 23


class RaggedError(ValueError):
    """A line with another number of cells than the rest, or a cell that is no number."""


def line_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_BYTES):
        yield chunk + stream.readline(CHUNK_BYTES)


def with_commas(chunk: bytes) -> bytes:
    """Text split by runs of white space, with a comma after each cell but a line's last."""
    if b" \n" in chunk or b" \r" in chunk or b"\t" in chunk or chunk.endswith(b" "):
        chunk = re.sub(rb" +(?=\r?\n|\Z)", b"", chunk.replace(b"\t", b" "))
    text = np.frombuffer(chunk, np.uint8).copy()
    text[1:][(text[1:] == ord(" ")) & (text[:-1] > ord(" "))] = ord(",")
    return text.tobytes()


def parse(
    chunk: bytes,
    width: int,
    wanted: Sequence[int],
    *,
    delimiter: str = ",",
    decimal: str = ".",
    numbers: bool = False,
) -> pd.DataFrame:
    """The `wanted` columns by position, with one row for each line; a blank line is all missing."""
    names = [str(i) for i in range(width)]
    convert = csv.ConvertOptions(
        include_columns=[names[i] for i in wanted],
        column_types=dict.fromkeys(names, pa.float64()) if numbers else {},
        null_values=[] if numbers else [*MISSING, "NA", "NaN"],
        strings_can_be_null=True,
        decimal_point=decimal,
    )
    try:
        table = csv.read_csv(
            pa.BufferReader(chunk),
            csv.ReadOptions(column_names=names, block_size=len(chunk) + 1, use_threads=False),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            convert,
        )
    except pa.ArrowInvalid as error:
        raise RaggedError(re.sub(r"^.*?error:? ", "", str(error))[:160]) from error
    return table.to_pandas(split_blocks=True, use_threads=False)
