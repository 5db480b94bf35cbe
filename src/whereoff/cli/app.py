"""The commands and their arguments. Each loads its numerical code only when it runs."""

import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whereoff.cli.terminal import complain, show, working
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
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="KNOWN=YOURS", help="Map a column name, such as DV=Conc."),
]


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in given or []:
        name, _, value = text.partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"{option} is {text!r}. Write it as NAME=VALUE.")
        pairs[name.strip()] = value.strip()
    return pairs


def _factors(given: list[str] | None) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in _pairs("--factor", given).items()}
    except ValueError as error:
        raise InputError(f"--factor is {given}. Write it like rat=0.001.") from error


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
    data: Annotated[Path, Argument(help="Observations with predictions or residuals.")],
    simulations: Annotated[
        Path | None, Option(metavar="FILE", help="Replicates of the data.")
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
        str | None, Option(help="log, linear, or logged if DV is a natural log already.")
    ] = None,
    outcome: Annotated[
        str | None, Option(help="continuous, binary, count, ordinal or tte.")
    ] = None,
    margin: Annotated[float, Option(help="The fold change that matters, for ratios and odds.")] = 2,
    margin_sd: Annotated[float, Option(help="The same in predictive SDs, for other sizes.")] = 1,
    lloq: Annotated[float | None, Option(help="The lower limit of quantification.")] = None,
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
    """Find the species where another tool's predictions miss."""
    from whereoff.api.species import diagnose_species

    with working():
        result = diagnose_species(
            data,
            simulations,
            held_out=held_out,
            seed=seed,
            by=by,
            within=within or [],
            columns=_pairs("--column", column),
            scale=scale,
            outcome=outcome,
            margin=margin,
            margin_sd=margin_sd,
            lloq=lloq,
            censoring=censoring,
            posterior=posterior,
            factors=_factors(factor),
            accept=accept or [],
        )
        report = result.write(out)
    show(result, report)


@app.command()
def estimates(
    table: Annotated[Path, Argument(help="SPECIES, ESTIMATE and SE; optionally PARAMETER.")],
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
            table, covariance, by=by, log=log, columns=_pairs("--column", column)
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


def main() -> None:
    # Unwinding lets a half-written folder be put back as it was.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="whereoff")
    except InputError as error:
        complain(str(error))
        sys.exit(2)
