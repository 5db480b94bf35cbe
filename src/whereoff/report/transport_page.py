"""The figures and tables of a diagnosis from a model file."""

from dataclasses import dataclass

from whereoff.report import transport, transport_figures
from whereoff.report.drawing import colours, house_style
from whereoff.report.fits import FitSummary
from whereoff.report.html import Page
from whereoff.report.pages import species_page
from whereoff.report.plain import plain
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


@house_style()
def model_page(result: ModelDiagnosis, fit: FitSummary) -> Page:
    palette, page = colours(list(result.groups)), species_page(result)
    views = enumerate(zip(result.views, result.views_after, strict=False), 1)
    curves = result.prediction if result.prediction and len(result.prediction.curves) else None
    figures = {
        "estimates": result.summaries
        and transport_figures.estimates_figure(result.estimates, result.summaries, palette),
        "leave_out": transport_figures.leave_out_figure(result.leave_out, palette),
        "prediction": curves and transport_figures.prediction_figure(curves, fit.units),
    }
    pictures = {name: [one] if one else [] for name, one in figures.items()}
    pictures["revision"] = [
        transport_figures.before_and_after(*pair, palette, f"revision-{i}") for i, pair in views
    ]
    values = {
        "advice": list(transport.advice(result)),
        "tell": transport,
        "cells": _cells(result),
        "fit": fit,
        "rows": plain(fit.estimates),
    }
    return Page("transport", result, {**page.pictures, **pictures}, {**page.values, **values})
