"""Simulated studies of real drugs, made without whereoff.

Each species has the clearance and the steady-state volume that Lombardo et al. (2013) list for it.
What they do not list, such as absorption, varies between species at random.
"""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.pk import WEIGHTS
from benchmarks.tables import ROOT

LOMBARDO = ROOT.parent / "shared/data/allometry_lombardo/cl_vss_by_species.csv"
MEASURED = ("rat", "dog", "monkey", "human")
EXPONENTS = {"CL": 0.75, "V": 1.0, "Q": 0.75, "V2": 1.0, "KA": -0.25}
SUBJECT_SD, LOG_SD, RESPONSE_SD = 0.2, 0.15, 5.0
DOSES = (1.0, 3.0, 10.0)
HALF_LIVES = np.array([0.05, 0.12, 0.25, 0.5, 1, 1.75, 2.75, 4])
"""The sampling times, in the half-life that allometry expects of a species."""


@dataclass(frozen=True)
class Design:
    species: tuple = MEASURED[:3]
    animals: int = 6
    routes: tuple = ("iv",)
    compartments: int = 1
    samples: int = len(HALF_LIVES)
    """From each animal."""
    mean_of: int = 1
    """Each curve is the mean of so many animals."""
    censored: bool = False
    response: bool = False
    studies: int = 1


@dataclass(frozen=True)
class Study:
    data: pd.DataFrame
    model: str
    truth: pd.DataFrame
    """The scaled value of each parameter, by species."""
    right: tuple = ()
    """The labels that name the planted fault."""
    species_data: pd.DataFrame | None = field(default=None)


@cache
def drugs(set_aside):
    """Scaled log CL and V by drug and species. A hash of their names sets a third aside."""
    table = pd.read_csv(LOMBARDO, usecols=["DRUG", "SPECIES", "WT", "CL_L_H", "VSS_L"]).replace(
        0, np.nan
    )
    table = table.assign(
        CL=lambda d: np.log(d["CL_L_H"] / d["WT"] ** 0.75), V=lambda d: np.log(d["VSS_L"] / d["WT"])
    )
    wide = table.pivot(index="DRUG", columns="SPECIES", values=["CL", "V"]).dropna()
    aside = np.array([zlib.crc32(name.encode()) % 3 == 0 for name in wide.index])
    return wide if set_aside is None else wide[aside == set_aside]


def _species_values(rng, design, set_aside, drug):
    table = drugs(set_aside)
    own, other = (table.iloc[i].unstack(0) for i in rng.choice(len(table), 2, replace=False))
    own = table.loc[drug].unstack(0) if drug else own
    # No mouse is listed. It departs from this drug's mean as another drug's rat does from its own.
    own.loc["mouse"] = own.mean() + other.loc["rat"] - other.mean()
    values = np.exp(own.loc[list(design.species)])
    typical = np.exp(np.log(values).mean())

    def varied(sd):
        return rng.lognormal(0, sd, len(values))

    if design.compartments == 2:
        values["V2"] = 2 * values["V"] / 3
        values["V"], values["Q"] = values["V"] / 3 * varied(0.3), 2 * typical["CL"] * varied(0.4)
    if "po" in design.routes:
        values["KA"] = 3 * (values["CL"] / values["V"]).max() * varied(0.3)
    if len(design.routes) > 1:
        values["F"] = special.expit(rng.normal(0, 0.8, len(values)))
    if design.response:
        values["EC50"] = 1 / typical["V"] * varied(0.5)
    return values, np.log(2) * typical["V"] / typical["CL"]


def _subjects(rng, design, culprit):
    """Sex, dose, route and study are crossed as far as the animals allow."""
    rows = []
    for species in design.species:
        for i in range(12 if species == culprit else design.animals):
            rows.append(
                {
                    "SPECIES": species,
                    "SEX": "FM"[i // len(design.routes) % 2],
                    "DOSE": DOSES[i % 3],
                    "ROUTE": design.routes[i % len(design.routes)],
                    "STUDY": f"{species}-{i * design.studies // design.animals % design.studies}",
                    "TURN": i // 6 if design.samples == 1 else i // len(design.routes),
                }
            )
    found = pd.DataFrame(rows).assign(ID=range(1, len(rows) + 1))
    return found.assign(WT=found["SPECIES"].map(WEIGHTS) * rng.lognormal(0, 0.1, len(found)))


def concentrations(p, amount, oral, times):
    """Of a linear model, from the eigenvectors of its rates. `p` has one row for each animal."""
    n, rates = len(p), np.zeros((len(p), 3, 3))
    ka, q, v2 = (p[name].to_numpy() if name in p else np.zeros(n) for name in ("KA", "Q", "V2"))
    rates[:, 0, 0], rates[:, 1, 0], rates[:, 1, 1] = -ka, ka, -(p["CL"] + q) / p["V"]
    if "Q" in p:
        rates[:, 2, 1], rates[:, 1, 2], rates[:, 2, 2] = q / p["V"], q / v2, -q / v2
    start = np.column_stack([oral * p.get("F", 1.0), ~oral, np.zeros(n)]) * amount[:, None]
    values, vectors = np.linalg.eig(rates)
    parts = vectors[:, 1] * np.linalg.solve(vectors, start[..., None])[..., 0]
    curve = np.einsum("nk,nkt->nt", parts, np.exp(values[..., None] * times[:, None]))
    return curve.real / p["V"].to_numpy()[:, None]


def _observed(rng, design, who, values, times, cl_fold):
    p = values.loc[who["SPECIES"]].reset_index(drop=True)
    for name in p.columns.intersection(list(EXPONENTS)):
        p[name] *= who["WT"] ** EXPONENTS[name]
    for name in p.columns.intersection(["CL", "V", "KA", "EC50"]):
        p[name] *= rng.lognormal(0, SUBJECT_SD, len(p))
    p["CL"] *= cl_fold
    amount, oral = (who["DOSE"] * who["WT"]).to_numpy(), (who["ROUTE"] == "po").to_numpy()
    conc = concentrations(p, amount, oral, times)
    found = [conc * rng.lognormal(0, LOG_SD, conc.shape)]
    if design.response:
        effect = 100 * conc / (p[["EC50"]].to_numpy() + conc)
        found.append(effect + rng.normal(0, RESPONSE_SD, conc.shape))
    return np.array(found)


def study(rng, design, set_aside, fault=None, drug=None, unstudied=()):
    """`fault` is dose, sex, binding, unit or per kg. `unstudied` species are only in the truth."""
    everyone = replace(design, species=(*design.species, *unstudied))
    truth, half_life = _species_values(rng, everyone, set_aside, drug)
    values = truth.drop(index=list(unstudied)) if unstudied else truth
    culprit, sign = str(rng.choice(design.species)), rng.choice([-1.0, 1.0])
    who = _subjects(rng, design, culprit if fault in ("dose", "sex") else None)
    inside, cl_fold, right, measured = who["SPECIES"] == culprit, 1.0, (), None
    if fault == "dose":
        power = sign * np.log(3) / np.log(DOSES[-1] / DOSES[0])
        cl_fold = np.where(inside, (who["DOSE"] / DOSES[1]) ** power, 1)
        right = (f"CL ({culprit}, power of DOSE)",)
    elif fault == "sex":
        cl_fold = np.where(inside & (who["SEX"] == "F"), 2**sign, 1)
        right = tuple(f"CL ({culprit}, SEX {sex})" for sex in "FM")
    elif fault == "binding":
        unbound = 0.05 * 4 ** rng.permutation([0, 1, *rng.random(len(values) - 2)])
        values["CL"] = np.exp(np.log(values["CL"] / unbound).mean()) * unbound
        measured = pd.DataFrame({"SPECIES": values.index, "FU": unbound})
        right = ("CL (in proportion to FU)",)
    times = (
        half_life
        * HALF_LIVES
        * who["WT"].groupby(who["SPECIES"]).transform("median").to_numpy()[:, None] ** 0.25
    )
    seen = np.mean(
        [_observed(rng, design, who, values, times, cl_fold) for _ in range(design.mean_of)], axis=0
    )
    data = _table(design, who, times, seen)
    if fault == "unit":
        column = str(rng.choice(["DV", "AMT"]))
        rows = (data["SPECIES"] == culprit) & (data["DVID"] != "effect")
        data.loc[
            rows, data.columns.intersection([column, "LLOQ"] if column == "DV" else [column])
        ] *= 1000**sign
        right = (f"dose scale ({culprit})", f"assay scale ({culprit})")
    elif fault == "per kg":
        data["AMT"] /= data["WT"]
        right = ("dose scale (per kg)",)
    return Study(data, _model(rng, design, values), truth, right, measured)


def _table(design, who, times, seen):
    n, m = times.shape
    stride = -(-m // design.samples)
    taken = (np.arange(m) % stride == who[["TURN"]].to_numpy() % stride).ravel()
    samples = who.loc[np.arange(n).repeat(m)].assign(TIME=times.ravel(), EVID=0, N=design.mean_of)
    parts = [
        samples.assign(DVID=name, DV=own.ravel())[taken]
        for name, own in zip(("conc", "effect"), seen, strict=False)
    ]
    if design.censored:
        parts[0]["LLOQ"] = parts[0].groupby("SPECIES")["DV"].transform("quantile", 0.2).round(12)
    doses = who.assign(TIME=0.0, EVID=1, AMT=who["DOSE"] * who["WT"])
    table = pd.concat([doses, *parts]).sort_values(["ID", "TIME"]).reset_index(drop=True)
    return table.drop(columns="TURN")


def _model(rng, design, values):
    """The right structure, with all parameters shared or scaled, and starts 1.5-fold off."""
    starts = np.exp(np.log(values).mean()) * rng.lognormal(0, 0.4, values.shape[1])
    central, equations = "- CL / V * central", ["conc = central / V"]
    if "KA" in values:
        central += " + KA * depot"
        equations.append("d/dt(depot) = -KA * depot")
    if "Q" in values:
        central += " - Q / V * central + Q / V2 * tissue"
        equations.append("d/dt(tissue) = Q / V * central - Q / V2 * tissue")
    if design.response:
        equations.append("effect = EMAX * conc / (EC50 + conc)")
    lines = ['equations = """', f"d/dt(central) = {central}", *equations, '"""', "[parameters]"]
    for name, value in starts.items():
        keys = ['value = 0.5, transform = "logit"' if name == "F" else f"value = {value:.3g}"]
        keys += [f"allometry = {EXPONENTS[name]}"] if name in EXPONENTS else []
        keys += ["subject_sd = 0.3"] if name in ("CL", "V", "KA", "EC50") else []
        lines.append(f"{name} = {{ {', '.join(keys)} }}")
    lines += ["EMAX = 90.0"] if design.response else []
    lines += ["[doses]", 'iv = { into = "central" }']
    if "KA" in values:
        lines.append('po = { into = "depot"' + (', fraction = "F" }' if "F" in values else " }"))
    lines += ["[observations.conc]", 'error = "lognormal"', "sd = 0.2"]
    lines += ["[observations.effect]", 'error = "additive"', "sd = 8.0"] if design.response else []
    return "\n".join([*lines, ""])
