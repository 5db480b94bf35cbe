"""What the terminal shows. Users' text is printed as it is, and never read as markup."""

import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from whereoff.api.result import Result

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_STYLES = {"misfit": "bold red", "consistent": "blue", "not-comparable": "yellow"}


def _text(text: str, style: str = "") -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    return Text(_CONTROL.sub(" ", text).encode(encoding, "replace").decode(encoding), style)


def working() -> AbstractContextManager[Any]:
    console = Console(stderr=True)
    return console.status("Working") if console.is_terminal else nullcontext()


def complain(message: str) -> None:
    Console(stderr=True).print(_text(f"Error: {message}"), soft_wrap=True)


def show_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    table = Table(box=None, show_header=False)
    for name, value in pairs:
        table.add_row(_text(name), _text(value, _STYLES.get(value, "")))
    Console().print(table)


def show(result: "Result", report: Path, pairs: Iterable[tuple[str, str]] = ()) -> None:
    console, content = Console(), result.to_dict()
    wrap = not console.is_terminal
    if result.note:
        console.print(_text(result.note, "yellow"), soft_wrap=wrap)
    console.print(_text(result.answer.headline, "bold"), soft_wrap=wrap)
    for line in result.answer.details:
        console.print(_text(f"- {line}"), soft_wrap=wrap)
    verdicts = {name: group["verdict"] for name, group in content.get("groups", {}).items()}
    verdicts |= {one["name"]: one["verdict"] for one in content.get("interfaces", [])}
    if rows := [*verdicts.items(), *pairs]:
        console.print()
        show_pairs(rows)
    console.print()
    cautions = len(content.get("cautions", []))
    more = f", with {cautions} caution{'s' * (cautions > 1)}" * bool(cautions)
    console.print(_text(f"{report.stem.capitalize()}{more}: {report}"), soft_wrap=True)
