"""Simulated evidence for a chain of four interfaces, made without whereoff, and its stages.

A one-compartment model stands in for PBPK, since only its predictions matter. Each study draws the
true values from the stages' priors, so that their stated uncertainty is real.
"""

import numpy as np
import pandas as pd

INTERFACES = ("measured", "population PK", "response", "trial")
DAYS, PLANNED = 7, 0.95
_PK = '''equations = """
d/dt(depot) = -KA * depot
d/dt(central) = KA * depot - CL / V * central
conc = central / V
"""
[parameters]
CL = {{ value = 5.0, subject_sd = 0.3{prior} }}
V = {{ value = 50.0, subject_sd = 0.2 }}
KA = {{ value = 1.0, fixed = {sparse} }}
F = {{ value = 1.0, fixed = true }}
[[effects]]
parameter = "F"
where = {{ FORM = "tablet" }}
value = 0.8
[doses]
po = {{ into = "depot", fraction = "F" }}
[observations.conc]
error = "lognormal"
sd = {sd}
'''
_RESPONSE = """equations = "effect = BASE + 60 * EXPOSURE / (C50 + EXPOSURE)"
[parameters]
BASE = { value = 10.0, transform = "none", prior = { median = 10.0, sd = 0.5 } }
C50 = { value = 20.0, prior = { median = 20.0, sd = 0.05 } }
[observations.effect]
error = "additive"
sd = 10.0
"""
_CHAIN = f"""draws = 400
[[stage]]
name = "PBPK"
kind = "pbpk"
model = "pbpk.toml"
[[stage]]
name = "PK"
kind = "pk"
model = "pk.toml"
data = "pk.csv"
[[stage]]
name = "ER"
kind = "response"
model = "response.toml"
exposure = {{ stage = "PK", metric = "AUC", window = [{24 * (DAYS - 1)}, {24 * DAYS}] }}
[[stage]]
name = "Trial"
kind = "trial"
response = "ER"
columns = {{ FORM = "tablet" }}
arms = [{{ name = "placebo", n = 100, dose = 0 }}, {{ name = "active", n = 100, dose = 150 }}]
planned = {{ timing = {24 * DAYS}, adherence = {PLANNED} }}
records = "trial.csv"
[[interface]]
name = "measured"
table = "measured.csv"
by = ["FORM"]
compare = "ratio"
predicted = {{ stage = "PBPK", metric = "AUC", window = [0, 24] }}
observed = {{ value = "DV" }}
[[interface]]
name = "population PK"
table = "pk.csv"
by = ["FORM"]
compare = "ratio"
predicted = {{ stage = "PBPK", metric = "AUC", window = [0, 24] }}
observed = {{ stage = "PK" }}
[[interface]]
name = "response"
table = "cohort.csv"
predicted = {{ stage = "ER" }}
observed = {{ value = "DV" }}
[[interface]]
name = "trial"
predicted = {{ stage = "Trial" }}
observed = {{ value = "DV" }}
"""


def error_sd(sparse):
    """With two samples and this error, individual exposures shrink by about 40%."""
    return 0.7 if sparse else 0.15


def files(sparse):
    keys = {"sparse": str(sparse).lower(), "sd": error_sd(sparse)}
    return {
        "chain.toml": _CHAIN,
        "pbpk.toml": _PK.format(prior=", prior = { median = 5.0, sd = 0.1 }", **keys),
        "pk.toml": _PK.format(prior="", **keys).replace(
            "subject_sd = 0.2 }", f"subject_sd = 0.2, fixed_sd = {keys['sparse']} }}"
        ),
        "response.toml": _RESPONSE,
    }


class _Subjects:
    def __init__(self, rng, form, dose, clearance, shift):
        n = len(dose)
        self.frame = pd.DataFrame({"ID": np.arange(n) + 1, "FORM": form, "DOSE": dose})
        cl, self.v = (
            value * rng.lognormal(0, sd, (n, 1)) for value, sd in ((clearance, 0.3), (50, 0.2))
        )
        self.k = cl / self.v
        self.amount = (dose * np.where(self.frame["FORM"] == "tablet", 0.8, 1) * np.exp(shift))[
            :, None
        ]

    def curve(self, time, area=False):
        time = np.maximum(time, 0)
        slow, fast = (
            -np.expm1(-r * time) / r if area else np.exp(-r * time) for r in (self.k, 1.0)
        )
        return self.amount / self.v / (1 - self.k) * (slow - fast)

    def last_day(self, taken):
        since = 24.0 * (DAYS - np.arange(DAYS))
        return (taken * (self.curve(since, True) - self.curve(since - 24, True))).sum(axis=1)

    def dataset(self, rng, times, sd, days=1):
        values = sum(self.curve(times - 24.0 * day) for day in range(days))
        samples = self.frame.loc[self.frame.index.repeat(len(times))].assign(
            TIME=np.tile(times, len(values)), EVID=0, DVID="conc"
        )
        samples["DV"] = (values * rng.lognormal(0, sd, values.shape)).ravel()
        return pd.concat(
            [
                self.frame.assign(TIME=0.0, EVID=1, AMT=self.frame["DOSE"], II=24, ADDL=days - 1),
                samples,
            ]
        )


def tables(rng, sparse=False, faults=(0, 0, 0, 0), adherence=PLANNED):
    """Each fault holds from its interface on: logs of exposure twice, then shifts of the effect."""
    clearance, base, c50 = (
        5 * rng.lognormal(0, 0.1),
        rng.normal(10, 0.5),
        20 * rng.lognormal(0, 0.05),
    )
    exposure, effect, sd = np.cumsum(faults[:2]), np.cumsum(faults[2:]), error_sd(sparse)
    forms, dose = np.repeat(["solution", "tablet"], 24), np.full(48, 100.0)
    rich, few = np.array([0.5, 1, 2, 4, 8, 12, 24]), np.array([3.0, 16])

    def respond(who, taken, shift):
        area = who.last_day(taken)
        return base + shift + 60 * area / (c50 + area) + rng.normal(0, 10, len(area))

    measured = _Subjects(rng, forms, dose, clearance, exposure[0]).dataset(rng, rich, sd)
    pk = _Subjects(rng, forms, dose, clearance, exposure[1]).dataset(
        rng, few if sparse else rich, sd
    )
    cohort = _Subjects(rng, "tablet", np.resize([25.0, 75, 150, 400], 200), clearance, exposure[1])
    responses = cohort.frame.assign(
        TIME=24.0 * DAYS, EVID=0, DVID="effect", DV=respond(cohort, 1, effect[0])
    )
    trial = _Subjects(rng, "tablet", np.repeat([0.0, 150], 100), clearance, exposure[1])
    taken = rng.random((200, DAYS)) < adherence
    records = trial.frame.assign(
        ARM=np.repeat(["placebo", "active"], 100),
        ADHERENCE=taken.mean(axis=1),
        DV=respond(trial, taken, effect[1]),
    )
    datasets = {
        "measured.csv": measured,
        "pk.csv": pk,
        "cohort.csv": pd.concat(
            [cohort.dataset(rng, 24.0 * (DAYS - 1) + few, sd, DAYS), responses]
        ),
    }
    return {
        name: one.sort_values(["ID", "TIME"], kind="stable") for name, one in datasets.items()
    } | {"trial.csv": records}
