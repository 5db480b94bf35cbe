"""The files of a diagnosis from a model file."""

from dataclasses import dataclass

import pandas as pd

from whereoff.report import transport, transport_figures
from whereoff.report.drawing import colours, house_style
from whereoff.report.fits import FitSummary
from whereoff.report.pages import page_files, species_page
from whereoff.report.plain import csv_bytes, plain
from whereoff.species.transport.diagnosis import ModelDiagnosis
from whereoff.species.transport.tables import ScreenRow


@dataclass(frozen=True)
class Cell:
    test: ScreenRow | None
    after: ScreenRow | None
    reason: str | None


def _cells(result: ModelDiagnosis) -> dict[str, dict[str, Cell]]:
    """By group, and then by parameter."""
    first, after = (
        {(row.group, row.parameter): row for row in rows if row.kind == "group"}
        for rows in (result.screen, result.screen_after)
    )
    dropped = {
        (row.group, row.parameter): row.reason for row in result.dropped if row.kind == "group"
    }
    names = [
        name for name in result.parameters if any(name == own for _, own in (*first, *dropped))
    ]
    return {
        group: {
            n: Cell(first.get((group, n)), after.get((group, n)), dropped.get((group, n)))
            for n in names
        }
        for group in result.groups
    }


def files(result: ModelDiagnosis, fit: FitSummary, note: str | None) -> dict[str, bytes]:
    palette, (pictures, page) = colours(list(result.groups)), species_page(result)
    with house_style():
        pictures["revision"] = [
            transport_figures.before_and_after(before, after, palette, f"revision-{i}")
            for i, (before, after) in enumerate(
                zip(result.views, result.views_after, strict=False), 1
            )
        ]
        estimates = result.summaries and transport_figures.estimates_figure(
            result.estimates, result.summaries, palette
        )
        left_out = transport_figures.leave_out_figure(result.leave_out, palette)
        curves = result.prediction if result.prediction and len(result.prediction.curves) else None
        predicted = curves and transport_figures.prediction_figure(curves, result.units)
    for name, one in (("estimates", estimates), ("leave_out", left_out), ("prediction", predicted)):
        pictures[name] = [one] if one else []
    page |= {
        "answer": transport.answer(result),
        "advice": list(transport.advice(result)),
        "tell": transport,
        "cells": _cells(result),
        "fit": fit,
        "rows": plain(fit.estimates),
    }
    found = page_files("transport", result, transport.content(result, fit), pictures, note, page)
    tables = {"screen": result.screen, "refits": result.refits}
    return (
        found
        | {"residuals.csv": csv_bytes(result.residuals)}
        | {
            f"{name}.csv": csv_bytes(pd.DataFrame(plain(rows, without=("within", "same_model"))))
            for name, rows in tables.items()
            if rows
        }
    )
