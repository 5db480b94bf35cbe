"""A model file for a dataset: one compartment, and an Emax curve for each further endpoint."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from whereoff.comparison.nca import PooledSamples, dose_levels
from whereoff.comparison.spelling import split_body_size
from whereoff.dataset.dataset import Dataset
from whereoff.dataset.observations import endpoint_names, optional_numbers, read_observations
from whereoff.dataset.subjects import subjects
from whereoff.dataset.units import split_units
from whereoff.runtime.errors import InputError
from whereoff.starter.text import comment, inline, quoted

_INTRAVENOUS = re.compile(r"(^|[\W_])i\.?v|intraven|^(infusion|inf|bolus)$", re.IGNORECASE)
_CONCENTRATION = re.compile(r"conc|^cp$|plasma|serum|blood|^pk$", re.IGNORECASE)


@dataclass
class _Draft:
    equations: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    doses: list[str] = field(default_factory=list)
    observations: list[str] = field(default_factory=list)

    def add(self, name: str, value: float, **keys: object) -> None:
        stated = {key: None if one is None else str(one) for key, one in keys.items()}
        self.parameters.append(f"{name} = {inline({'value': _short(value)} | stated)}")

    def observe(self, name: str, dvid: str | None, error: str, **sds: float) -> None:
        self.observations += ["", f"[observations.{name}]", f'error = "{error}"']
        self.observations += [f"{key} = {_short(value)}" for key, value in sds.items()]
        self.observations += [f"dvid = {quoted(dvid)}"] if dvid else []


def _short(value: float) -> str:
    return repr(float(f"{value:.2g}"))


def _typical(values: pd.Series, otherwise: float) -> float:
    usable = values[np.isfinite(values) & (values > 0)]
    return float(usable.median()) if len(usable) else otherwise


def is_dosed(table: Dataset) -> bool:
    return table.has("TIME") and bool((optional_numbers(table, "AMT") > 0).any())


def suits(table: Dataset) -> bool:
    return table.has("DV") and (is_dosed(table) or _driver(table) is not None)


def _driver(table: Dataset) -> str | None:
    """A dose alone cannot drive values that are followed over time."""
    over_time = table.has("TIME") and len(set(table.labels("TIME"))) > 2
    names = filter(table.has, ["EXPOSURE", *([] if over_time else ["DOSE"])])
    return next((name for name in names if len(set(table.labels(name))) > 2), None)


def model_text(table: Dataset, renamed: Mapping[str, str]) -> str:
    seen = read_observations(table, limit_needed=False)
    if not suits(table) or not seen.used.any():
        raise InputError(
            "A model file needs values in DV, and either dose rows with AMT and TIME or "
            "else a varying EXPOSURE. "
            f"{table.name} "
            "lacks some. Name yours, as in --column DV=Conc."
        )
    rows = pd.DataFrame(
        {name: optional_numbers(table, name) for name in ("TIME", "AMT", "WT", "ADDL")}
    ).assign(
        subject=subjects(table, np.ones(len(table), bool)),
        DV=np.where(seen.used & (seen.side == 0), seen.value, np.nan),
        endpoint=pd.Series(endpoint_names(table), dtype=object).fillna(""),
    )
    names, draft = list(dict.fromkeys(rows["endpoint"][rows["DV"].notna()])) or [""], _Draft()
    if (
        not table.has("DVID")
        and rows.dropna(subset="DV").groupby("subject")["endpoint"].nunique().max() == 1
    ):
        names, rows["endpoint"] = [""], ""  # Here CMT only repeats where the dose went.
    names.sort(key=lambda name: (not _CONCENTRATION.search(name), not name.isdigit() or int(name)))
    label = {name: name if len(names) > 1 else None for name in names}
    if is_dosed(table):
        driver, levels = "conc", rows["DV"].where(rows["endpoint"] == names[0])
        if (levels < 0).sum() > 0.05 * levels.count():
            raise InputError(
                f"Many values of DV in {table.name} are negative, as logs would be. Give the "
                "concentrations themselves; the model's lognormal error takes their logs."
            )
        _kinetics(draft, table, rows.assign(DV=levels))
        if (levels <= 0).any():
            low = _typical(levels, 1) / 50
            draft.observe(driver, label[names[0]], "combined", additive_sd=low, proportional_sd=0.3)
        else:
            draft.observe(driver, label[names[0]], "lognormal", sd=0.3)
        names = names[1:]
    else:
        driver = str(_driver(table))
        levels = pd.Series(table.numbers(driver))
    for i, name in enumerate(names, 1):
        own = rows[(rows["endpoint"] == name) & rows["DV"].notna()]
        order = own["TIME"].fillna(0) if driver == "conc" else levels[own.index]
        suffix = f"_{i}" if len(names) > 1 else ""
        _response(draft, own["DV"], order, driver, _typical(levels, 1), suffix, label[name])
    options = [f'--column "{known}={theirs}"' for known, theirs in renamed.items()]
    if not table.has("SPECIES"):
        options.append("--by none")
    lines = [
        comment(
            f"A first draft, from the columns of {table.name}. Put your own model in its place."
        ),
        comment(" ".join(["Then: whereoff species DATA --model FILE", *options])),
        "# The values are rough starts for a fit, in the units of the data.",
        'equations = """',
        *draft.equations,
        '"""',
        "",
        "# subject_sd is the SD of the log between subjects; allometry is the power of WT / 1 kg.",
        "[parameters]",
        *draft.parameters,
        *(
            ["", "# Guessed from the labels: check where each route goes.", "[doses]"]
            if draft.doses
            else []
        ),
        *draft.doses,
        *draft.observations,
        *_units(table),
    ]
    return "\n".join([*lines, ""])


def _units(table: Dataset) -> list[str]:
    """The starting values are in the data's units, so other data must be brought to those."""
    stated = {name: split_units(table, name)[1].ranked[:1] for name in ("TIME", "AMT")}
    if stated["AMT"] and (table.has("WT") or table.has("BSA")):
        stated["AMT"] = [split_body_size(stated["AMT"][0])[0]]
    lines = [f"{name} = {quoted(unit)}" for name, units in stated.items() for unit in units]
    return ["", "[units]", *lines] if lines else []


def _kinetics(draft: _Draft, table: Dataset, rows: pd.DataFrame) -> None:
    dosed = (rows["AMT"] > 0).to_numpy()
    weight = rows.groupby("subject")["WT"].median()
    scaled = bool((weight > 0).all())
    weight = weight if scaled else pd.Series(1.0, weight.index)
    doses = rows[dosed].assign(total=rows["AMT"] * (1 + rows["ADDL"].fillna(0))).groupby("subject")
    samples = rows[rows["DV"] > 0].sort_values("TIME")
    samples = samples.assign(TIME=samples["TIME"] - samples["subject"].map(doses["TIME"].min()))
    by_subject = samples.groupby("subject")
    peaks = samples.loc[by_subject["DV"].idxmax()].set_index("subject")
    size = weight if "/" in "".join(split_units(table, "AMT")[1].ranked) else 1
    curves = _curves(
        table, samples, doses["total"].sum() * size, doses["AMT"].first() * size, weight
    )
    volume = _typical(curves["volume"], 1)
    clearance = _typical(curves["clearance"], volume / _typical(samples["TIME"], 1))
    rises = (peaks["DV"] > 1.2 * by_subject["DV"].first())[by_subject.size() > 2]
    absorbed, direct = _routes(
        draft, table, dosed, rises.mean() > 0.3 if len(rises) else _pooled_rise(samples)
    )
    depot = absorbed or "2" in set(table.labels("CMT")[dosed]) if table.has("CMT") else absorbed
    if depot:
        draft.equations.append("d/dt(depot) = -KA * depot")
    draft.equations += [
        f"d/dt(central) = {'KA * depot ' if depot else ''}- CL / V * central",
        "conc = central / V",
    ]
    draft.add("CL", clearance, allometry=0.75 if scaled else None, subject_sd=0.3)
    draft.add("V", volume, allometry=1.0 if scaled else None, subject_sd=0.3)
    if depot:
        peak = _typical(curves["tmax"], _typical(samples["TIME"], 1) / 4)
        draft.add("KA", 2 / peak, fixed=None if absorbed else "true")
    if absorbed and direct:
        draft.add("F", 0.7, transform='"logit"')


def _curves(
    table: Dataset, samples: pd.DataFrame, total: pd.Series, first: pd.Series, weight: pd.Series
) -> pd.DataFrame:
    """Return what each species, route and dose shows, scaled by weight. The rest are by subject.

    Where some doses are intravenous, only those give a clearance and a volume.
    """
    who = samples["subject"]
    samples = samples.assign(
        time=samples["TIME"],
        conc=samples["DV"],
        censored=False,
        amount=who.map(total),
        first=who.map(first),
        weight=who.map(weight),
    ).query("time > 0 and amount > 0")
    if samples.empty:
        return pd.DataFrame(columns=["clearance", "volume", "tmax"], dtype=float)
    subject = subjects(table, np.ones(len(table), bool))
    for name in ("SPECIES", "ROUTE"):
        labels = pd.Series(table.labels(name) if table.has(name) else "", range(len(table)))
        samples[name] = samples["subject"].map(labels.groupby(subject).first()).fillna("")
    samples["is_bolus"] = samples["ROUTE"].map(lambda route: bool(_INTRAVENOUS.search(route)))
    samples["level"] = dose_levels((samples["amount"] / samples["weight"]).to_numpy())
    rows = []
    for _, own in samples.groupby(["SPECIES", "ROUTE", "level"]):
        curve, is_direct = PooledSamples(own).curve(), own["is_bolus"].all()
        volume = curve.amount * (own["first"] / own["amount"]).median() / curve.cmax / curve.weight
        counts = 1 if is_direct or not samples["is_bolus"].any() else np.nan
        clearance = curve.clearance / curve.weight**0.75
        rows.append((counts * clearance, counts * volume, np.nan if is_direct else curve.tmax))
    return pd.DataFrame(rows, columns=["clearance", "volume", "tmax"])


def _pooled_rise(samples: pd.DataFrame) -> bool:
    """Where subjects have too few samples for a curve each."""
    levels = samples["DV"].groupby(samples["TIME"].rank(pct=True, method="dense") // 0.15).median()
    return bool(levels.empty or levels.max() > 1.2 * levels.iloc[0])


def _routes(draft: _Draft, table: Dataset, dosed: np.ndarray, rises: bool) -> tuple[bool, bool]:
    """Whether some doses are absorbed, and whether some go straight into the blood."""
    routes = (
        list(filter(None, dict.fromkeys(table.labels("ROUTE")[dosed])))
        if table.has("ROUTE")
        else []
    )
    direct = {name: bool(_INTRAVENOUS.search(name)) for name in routes}
    if not routes and table.has("CMT") and {"1", "2"} <= set(table.labels("CMT")[dosed]):
        direct = {"absorbed": False, "iv": True}
    if not direct:
        infused = optional_numbers(table, "RATE", 0)[dosed].all()
        into, seen = (
            set(table.labels("CMT")[rows]) - {None} if table.has("CMT") else set()
            for rows in (dosed, ~dosed)
        )
        absorbed = (
            not into & seen if into and seen else bool(rises and not infused and "2" not in into)
        )
        return absorbed, not absorbed
    fraction = '"F"' if len(set(direct.values())) > 1 else None
    for name, is_direct in direct.items():
        keys = {"into": '"central"'} if is_direct else {"into": '"depot"', "fraction": fraction}
        draft.doses.append(f"{quoted(name)} = {inline(dict(keys))}")
    return not all(direct.values()), any(direct.values())


def _response(
    draft: _Draft,
    y: pd.Series,
    order: pd.Series,
    driver: str,
    half: float,
    suffix: str,
    dvid: str | None,
) -> None:
    """`order` is lowest where there is least effect."""
    name, base, emax, ec50 = (word + suffix for word in ("effect", "BASE", "EMAX", "EC50"))
    curve, start = (
        f"{base} + {emax} * {driver} / ({ec50} + {driver})",
        y[order <= order.quantile(0.1)].mean(),
    )
    if binary := y.isin((0, 1)).all():
        curve, start, change = f"expit({curve})", 0.0, float(np.sign(y.mean() - start) or 1)
        draft.observe(name, dvid, "binary")
    else:
        change = 2 * (y.mean() - start) or 1.0
        draft.observe(name, dvid, "additive", sd=y.std(ddof=0) / 2 or 1.0)
    draft.equations.append(f"{name} = {curve}")
    draft.add(
        base,
        start,
        transform='"none"',
        subject_sd=None if binary else _short(y.std(ddof=0) / 3 or 1),
    )
    draft.add(emax, change, transform='"none"')
    draft.add(ec50, half)
