"""A report as HTML: a whole page for a browser, or a part of one for a notebook."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from whereoff.report import answers, chain_answers, contents, planning, sentences
from whereoff.runtime import words

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    table: pd.DataFrame


@dataclass(frozen=True)
class Page:
    template: str
    result: object
    pictures: Mapping[str, Sequence[Picture]]
    """By their place in the template."""
    values: Mapping[str, Any] = field(default_factory=dict)


def fragment(page: Page, **shown: object) -> str:
    return _rendered(
        page.template, result=page.result, pictures=page.pictures, **page.values, **shown
    )


def document(page: Page, **shown: object) -> str:
    return _rendered("document", body=fragment(page, **shown), **shown)


def table_fragment(answer: answers.Answer, rows: pd.DataFrame) -> str:
    return _rendered("table", answer=answer, rows=rows)


def _rendered(template: str, **values: object) -> str:
    return _UNPRINTABLE.sub("\ufffd", _templates().get_template(f"{template}.html").render(values))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else words.number(value, 4)
    return "" if value is None else str(value)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("whereoff.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.globals.update(
        say=sentences, plan=planning, share=chain_answers.share, sign=contents.SIGN
    )
    environment.filters.update(
        number=words.number,
        span=lambda ends: words.span(*ends),
        p=sentences.p_value,
        cell=_cell,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    return environment
