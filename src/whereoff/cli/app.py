"""The commands and their arguments. Each loads its numerical code only when it runs."""

import signal
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whereoff.cli.terminal import complain, show, show_pairs, working
from whereoff.runtime.errors import InputError

app = typer.Typer(
    help="Find the species, or the handoff in a chain of models, where a drug model misses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RESULTS = Path("whereoff-results")
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Seed = Annotated[int, Option(help="The seed of all random draws.")]
By = Annotated[str, Option(metavar="COLUMN", help="Group by this column; none for no groups.")]
Dataset = Annotated[
    Path | None, Option(metavar="FILE", help="The dataset of a run, if not beside it.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="KNOWN=YOURS", help="Map a column name, such as DV=Conc."),
]
Ids = Annotated[
    str | None, Option(help="If an ID returns: runs for a new subject, labels for the same.")
]
Data = Annotated[list[str], Argument(help="A dataset with doses and observation rows.")]
ModelFile = Annotated[Path, Option("--model", metavar="FILE", help="The model file (TOML).")]
Tolerance = Annotated[float, Option(help="The solver's relative error in each step.")]


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in given or []:
        name, _, value = text.partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"{option} is {text!r}. Write it as NAME=VALUE.")
        pairs[name.strip()] = value.strip()
    return pairs


def _numbers(option: str, given: dict[str, str]) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in given.items()}
    except ValueError as error:
        raise InputError(f"{option} needs a number, with a decimal point: {error}.") from error


def _by_endpoint(option: str, given: list[str] | None, numeric: bool = False) -> object:
    """One value for all endpoints, or DVID=VALUE for each."""
    bare = given is not None and len(given) == 1 and "=" not in given[0]
    pairs = {"": given[0]} if given and bare else _pairs(option, given)
    values: Mapping[str, object] = _numbers(option, pairs) if numeric else pairs
    return values[""] if bare else values or None


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"whereoff {version('whereoff')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    name: Annotated[str, Argument(help="species or chain.")] = "species",
    out: Annotated[Path | None, Option(metavar="DIR", help="[default: whereoff-demo-NAME]")] = None,
    seed: Seed = 1,
) -> None:
    """Copy a simulated case with planted faults to a folder, and diagnose it."""
    from whereoff.api.demo import run_demo

    folder = out or Path(f"whereoff-demo-{name}")
    with working():
        result = run_demo(name, folder, seed)
    show(result, folder / "report.html")


@app.command()
def species(
    data: Annotated[
        list[str], Argument(help="A table with predictions, a run's folder, or a dataset.")
    ],
    simulations: Annotated[
        list[str] | None, Option(metavar="FILE", help="Replicates of the data.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Fit this model file, and name the parameter.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Only the fit, the screen and the confirming refits.")
    ] = False,
    predict: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Predict a species with no data: WT=70, AMT=100, ..."),
    ] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="The data were not used in the fit.")
    ] = False,
    by: By = "SPECIES",
    within: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Also search this column in each group.")
    ] = None,
    column: Columns = None,
    scale: Annotated[
        list[str] | None,
        Option(
            metavar="[DVID=]SCALE", help="log, linear, or logged if DV is a natural log already."
        ),
    ] = None,
    outcome: Annotated[
        list[str] | None,
        Option(metavar="[DVID=]KIND", help="continuous, binary, count, ordinal or tte."),
    ] = None,
    margin: Annotated[float, Option(help="The fold change that matters, for ratios and odds.")] = 2,
    margin_sd: Annotated[float, Option(help="The same in predictive SDs, for other sizes.")] = 1,
    lloq: Annotated[
        list[str] | None, Option(metavar="[DVID=]LIMIT", help="The lower limit of quantification.")
    ] = None,
    ids: Ids = None,
    dataset: Dataset = None,
    censoring: Annotated[
        str, Option(help="For pd and NPDE of censored rows: cdf, omit, ipred or ppred.")
    ] = "cdf",
    posterior: Annotated[
        bool, Option("--posterior", help="The replicates are posterior draws.")
    ] = False,
    factor: Annotated[
        list[str] | None,
        Option(metavar="GROUP=NUMBER", help="Multiply DV in a group, in all, or the replicates."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option(help="Overrule a check of the input: unit-gap, replicates or pred."),
    ] = None,
    out: Out = RESULTS,
    seed: Seed = 1,
) -> None:
    """Find the species where a model misses; with --model, also the parameter."""
    from whereoff.api.species import diagnose_species

    with working():
        result = diagnose_species(
            data,
            simulations,
            model,
            quick=quick,
            predict=_pairs("--predict", predict and ",".join(predict).split(",")) or None,
            held_out=held_out,
            seed=seed,
            by=by,
            within=within or [],
            columns=_pairs("--column", column),
            scale=_by_endpoint("--scale", scale),
            outcome=_by_endpoint("--outcome", outcome),
            margin=margin,
            margin_sd=margin_sd,
            lloq=_by_endpoint("--lloq", lloq, numeric=True),
            censoring=censoring,
            posterior=posterior,
            factors=_numbers("--factor", _pairs("--factor", factor)),
            ids=ids,
            dataset=dataset,
            accept=accept or [],
        )
        report = result.write(out)
    show(result, report)


@app.command()
def estimates(
    table: Annotated[str, Argument(help="SPECIES, ESTIMATE and SE; or a fit, with --parameter.")],
    parameter: Annotated[
        list[str] | None,
        Option(metavar="SPECIES=NAME", help="Take a species' estimate from a fit."),
    ] = None,
    covariance: Annotated[
        Path | None, Option(metavar="FILE", help="The estimates' covariance.")
    ] = None,
    log: Annotated[
        bool, Option("--log", help="The estimates and errors are of natural logs.")
    ] = False,
    by: By = "SPECIES",
    column: Columns = None,
    out: Out = RESULTS,
) -> None:
    """Contrast and pool species-specific estimates of a parameter."""
    from whereoff.api.estimates import compare_estimates

    with working():
        result = compare_estimates(
            table,
            covariance,
            by=by,
            log=log,
            columns=_pairs("--column", column),
            parameters=_pairs("--parameter", parameter),
        )
        report = result.write(out)
    show(result, report)


@app.command()
def chain(
    file: Annotated[Path, Argument(help="The chain file (TOML).")],
    out: Out = RESULTS,
    seed: Seed = 1,
) -> None:
    """Find the first interface in a chain of models that misses."""
    from whereoff.api.chain import diagnose_chain

    with working():
        result = diagnose_chain(file, seed=seed)
        report = result.write(out)
    show(result, report)


@app.command()
def read(
    file: Annotated[list[str], Argument(help="A file or a run's folder. Several are merged.")],
    dataset: Dataset = None,
    column: Columns = None,
    out: Out = RESULTS,
) -> None:
    """Say what was understood of a file, and write it as table.csv."""
    from whereoff.api.read import read as read_source

    with working():
        result = read_source(file, dataset=dataset, columns=_pairs("--column", column))
        table = result.write(out)
    show(result, table)


@app.command()
def fit(
    data: Data,
    model: ModelFile,
    evaluate: Annotated[bool, Option("--evaluate", help="Keep the file's values.")] = False,
    profile: Annotated[bool, Option("--profile", help="Add profile intervals.")] = False,
    draws: Annotated[int | None, Option(metavar="N", help="Add posterior draws.")] = None,
    nuts: Annotated[bool, Option("--nuts", help="Draw by NUTS, not by resampling.")] = False,
    tolerance: Tolerance = 1e-7,
    column: Columns = None,
    ids: Ids = None,
    out: Out = RESULTS,
    seed: Seed = 1,
) -> None:
    """Fit a model file to data."""
    from whereoff.api import fitting
    from whereoff.report.fits import estimate_lines

    with working():
        result = fitting.fit(
            data,
            model,
            evaluate=evaluate,
            profile=profile,
            draws=draws,
            nuts=nuts,
            seed=seed,
            tolerance=tolerance,
            columns=_pairs("--column", column),
            ids=ids,
        )
        report = result.write(out)
    show(result, report, estimate_lines(result.summary))


@app.command()
def simulate(
    data: Data,
    model: ModelFile,
    replicates: Annotated[int | None, Option(metavar="N", help="[default: 500]")] = None,
    typical: Annotated[bool, Option("--typical", help="No random effects and no error.")] = False,
    tolerance: Tolerance = 1e-7,
    column: Columns = None,
    ids: Ids = None,
    out: Out = RESULTS,
    seed: Seed = 1,
) -> None:
    """Simulate a dataset's observations from a model file."""
    from whereoff.api import simulation

    with working():
        result = simulation.simulate(
            data,
            model,
            replicates,
            typical=typical,
            seed=seed,
            tolerance=tolerance,
            columns=_pairs("--column", column),
            ids=ids,
        )
        table = result.write(out)
    show(result, table)


@app.command()
def models(
    name: Annotated[str | None, Argument(help="The model to copy.")] = None,
    file: Annotated[Path | None, Argument(help="[default: NAME.toml]")] = None,
) -> None:
    """List the ready model files, or copy one to edit."""
    from whereoff.api.models import copy_model, ready_models

    show_pairs([("Written:", str(copy_model(name, file)))] if name else ready_models().items())


def main() -> None:
    # Unwinding lets a half-written folder be put back as it was.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="whereoff")
    except InputError as error:
        complain(str(error))
        sys.exit(2)
