"""The files of a result folder: the report, its figures and their tables."""

import base64
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from whereoff.chain.diagnosis import ChainDiagnosis, InterfaceResult
from whereoff.report import advice, answers, contents, fits, forest, sentences
from whereoff.report.chain_figures import scenarios, waterfall
from whereoff.report.check_figures import CHECK_NAMES, checks_figure, vpc_figure
from whereoff.report.drawing import Picture, colours, house_style
from whereoff.report.fit_figures import goodness_of_fit
from whereoff.report.grid import grids
from whereoff.report.plain import csv_bytes, json_bytes, plain
from whereoff.report.residual_figures import by_condition, by_group
from whereoff.runtime import words
from whereoff.species.diagnosis import SpeciesDiagnosis
from whereoff.species.estimates import EstimatesComparison
from whereoff.species.options import group_words

_FEW_ROWS = 6


def species_files(result: SpeciesDiagnosis, note: str | None) -> dict[str, bytes]:
    pictures, page = species_page(result)
    page |= {"answer": answers.species_answer(result), "advice": advice.species_advice(result)}
    files = page_files("species", result, contents.species_content(result), pictures, note, page)
    return files | {"residuals.csv": csv_bytes(result.residuals)}


def species_page(result: SpeciesDiagnosis) -> tuple[dict[str, list[Picture]], dict[str, Any]]:
    """The figures and the tables of its residual patterns."""
    palette = colours(list(result.groups))
    pictures: dict[str, list[Picture]] = {"residuals": [], "vpc": [], "checks": [], "forest": []}
    with house_style():
        for i, view in enumerate(result.views, 1):
            prefix = f"endpoint-{i}-" * (len(result.views) > 1)
            pictures["residuals"] += by_group(view, palette, prefix)
            for vpc in (one for one in result.vpcs if one.endpoint == view.endpoint):
                pictures["vpc"].append(vpc_figure(vpc, palette, f"{prefix}vpc"))
            if checks := [c for c in result.predictive_checks if c.endpoint == view.endpoint]:
                pictures["checks"].append(checks_figure(checks, f"{prefix}checks"))
            if offsets := [one for one in result.offsets if one.endpoint == view.endpoint]:
                pictures["forest"].append(
                    forest.offsets_forest(offsets, palette, f"{prefix}forest")
                )
    word = group_words(result.by)[0]
    return pictures, {"grids": grids(result), "word": word, "check_names": CHECK_NAMES}


def chain_files(result: ChainDiagnosis, note: str | None) -> dict[str, bytes]:
    with house_style():
        pictures = {
            one.name: _interface_pictures(one, f"interface-{i}")
            for i, one in enumerate(result.interfaces, 1)
        }
        last = result.interfaces[-1]
        ends = [
            result.attribution and waterfall(result.attribution, last),
            result.resimulation and scenarios(result.resimulation, last),
        ]
    pictures[""] = [one for one in ends if one]
    page = {"answer": answers.chain_answer(result), "advice": advice.chain_advice(result)}
    rows = pd.concat({one.name: one.rows for one in result.interfaces}, names=["interface"])
    files = page_files("chain", result, contents.chain_content(result), pictures, note, page)
    return files | {"residuals.csv": csv_bytes(rows.reset_index("interface"))}


def _interface_pictures(interface: InterfaceResult, name: str) -> list[Picture]:
    rows = int(interface.rows["residual"].notna().sum())
    pictures = [
        by_condition(view, f"{name}-residuals-{i}")
        for i, view in enumerate(interface.views, 1)
        if rows >= _FEW_ROWS
    ]
    one_scale = interface.compare == "ratio" or len(interface.views) <= 1
    stated = interface.rows["se"].notna().any()
    if 0 < rows <= forest.MOST_ROWS and one_scale and (stated or not pictures):
        pictures.append(forest.rows_forest(interface, f"{name}-forest"))
    return pictures


def estimates_files(result: EstimatesComparison, note: str | None) -> dict[str, bytes]:
    with house_style():
        pictures = [
            forest.estimates_forest(
                [one for one in result.estimates if one.parameter == summary.parameter],
                summary,
                f"forest-{i}",
            )
            for i, summary in enumerate(result.summaries, 1)
        ]
    page, content = {"answer": answers.estimates_answer(result)}, contents.estimates_content(result)
    return page_files("estimates", result, content, {"forest": pictures}, note, page)


def fit_files(fit: fits.FitSummary, residuals: pd.DataFrame, note: str | None) -> dict[str, bytes]:
    drawn = residuals[residuals["CUMHAZ"].isna()] if "CUMHAZ" in residuals else residuals
    with house_style():
        pictures = [
            goodness_of_fit(rows, str(endpoint), f"fit-{i}")
            for i, (endpoint, rows) in enumerate(drawn.groupby("DVID", sort=False), 1)
            if (rows["CENS"] == 0).any()
        ]
    extras = [key for key in ("profile", "posterior") if f"{key}_lower" in fit.estimates]
    page = {"answer": fits.fit_answer(fit), "rows": plain(fit.estimates), "extras": extras}
    files = page_files("fit", fit, fits.fit_content(fit), {"fit": pictures}, note, page)
    return files | {
        "residuals.csv": csv_bytes(residuals),
        "estimates.csv": csv_bytes(fit.estimates),
    }


def page_files(
    template: str,
    result: object,
    content: dict[str, Any],
    pictures: Mapping[str, Iterable[Picture]],
    note: str | None,
    page: Mapping[str, Any],
) -> dict[str, bytes]:
    html = (
        _templates()
        .get_template(f"{template}.html")
        .render(result=result, pictures=pictures, note=note, **page)
    )
    files = {
        "report.html": html.encode(errors="replace"),
        "results.json": json_bytes(content | ({"note": note} if note else {})),
    }
    for picture in (picture for some in pictures.values() for picture in some):
        files[f"figures/{picture.name}.png"] = picture.png
        files[f"figures/{picture.name}.csv"] = csv_bytes(picture.table)
    return files


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else words.number(value, 4)
    return "" if value is None else str(value)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("whereoff.report"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.globals.update(say=sentences, share=answers.share, sign=contents.SIGN)
    environment.filters.update(
        number=words.number,
        span=lambda ends: words.span(*ends),
        p=sentences.p_value,
        cell=_cell,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    return environment
