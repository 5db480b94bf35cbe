"""What the terminal shows. Users' text is printed as it is, and never read as markup."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from whereoff.runtime.progress import listening

if TYPE_CHECKING:
    from whereoff.api.result import Result

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_STYLES = {"misfit": "bold red", "consistent": "blue", "not-comparable": "yellow"}


def _text(text: str, style: str = "") -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    return Text(_CONTROL.sub(" ", text).encode(encoding, "replace").decode(encoding), style)


@contextmanager
def working() -> Iterator[None]:
    """Show each stage: as a bar with the time left on a terminal, and as one line in a log."""
    console, told = Console(stderr=True), set()
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeRemainingColumn(),
    )
    with (
        Progress(*columns, console=console, transient=True)
        if console.is_terminal
        else nullcontext() as bar
    ):
        task = bar.add_task("Working", total=None) if bar else None

        def show(title: str, done: int, total: int) -> None:
            nonlocal task
            if bar and task is not None:
                if not done:
                    bar.remove_task(task)
                    task = bar.add_task(_text(title).plain, total=total or None)
                bar.update(task, completed=done)
            elif title not in told:
                told.add(title)
                console.print(_text(f"{title} ..."), soft_wrap=True)

        with listening(show):
            yield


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
