"""A simulated chain from PBPK to a trial, with a formulation fault and poor adherence."""

import numpy as np
import pandas as pd

from whereoff.runtime.arrays import Floats
from whereoff.runtime.seeds import generator

NOTE = (
    "Simulated data. The planted faults: the tablet gives half the exposure that the PBPK model "
    "predicts, and trial patients took 65% of their doses, not 90%."
)

_CHAIN = """\
# Simulated data: see README.txt.
format = 1

[[interface]]
name = "PBPK to measured Cmax"
table = "solution_studies.csv"
by = ["DOSE"]
cluster = "STUDY"
compare = "ratio"
predicted = { value = "PBPK", metric = "Cmax", unit = "mg/L" }
observed = { value = "CMAX", cv = "CV", n = "N", metric = "Cmax", unit = "ng/mL" }

[[interface]]
name = "PBPK to population PK"
table = "subjects.csv"
id = "ID"
by = ["FORM", "DOSE"]
compare = "ratio"
predicted = { value = "AUC_PBPK", metric = "AUC", unit = "mg*h/L", window = [0, 24] }
observed = { value = "AUC", se = "AUC_SE", metric = "AUC", unit = "mg*h/L", window = [0, 24] }

[[interface]]
name = "Exposure to response"
table = "subjects.csv"
id = "ID"
by = ["FORM", "DOSE"]
margin = 10
# given is what the same function predicts from each subject's own AUC.
predicted = { value = "EFFECT_PRED", given = "EFFECT_GIVEN", endpoint = "inhibition", unit = "%" }
observed = { value = "EFFECT", endpoint = "inhibition", unit = "%" }

[[interface]]
name = "Response to trial"
table = "trial.csv"
family = "binomial"
by = ["DOSE"]
held_out = true
predicted = { value = "P", se = "P_SE", endpoint = "responder at week 12" }
observed = { events = "RESPONDERS", n = "N", endpoint = "responder at week 12" }
conduct.adherence = { planned = 0.90, actual = 0.65 }
conduct.timing = { planned = "week 12", actual = "week 12" }
"""
_AUC_PER_MG = 0.2


def _inhibition(auc: Floats) -> Floats:
    return 100 * auc / (10 + auc)


def _solution_studies(rng: np.random.Generator) -> pd.DataFrame:
    study, dose = np.repeat(np.arange(8), 3), np.tile([25, 50, 100], 8)
    error = rng.normal(0, 0.1, 8)[study] + rng.normal(0, 0.3 / np.sqrt(12), len(study))
    columns = {"STUDY": [f"S{i + 1}" for i in study], "DOSE": dose, "N": 12, "CV": 30}
    return pd.DataFrame(columns).assign(CMAX=30 * dose * np.exp(error), PBPK=0.03 * dose)


def _subjects(rng: np.random.Generator, n: int = 60) -> pd.DataFrame:
    form, dose = np.resize(["solution", "tablet"], n), np.resize([25, 50, 100], n)
    predicted = _AUC_PER_MG * dose
    true = predicted * np.where(form == "tablet", 0.5, 1) * rng.lognormal(0, 0.25, n)
    estimated = true * rng.lognormal(0, 0.05, n)
    return pd.DataFrame({"ID": np.arange(1, n + 1), "FORM": form, "DOSE": dose}).assign(
        AUC_PBPK=predicted,
        AUC=estimated,
        AUC_SE=0.05 * estimated,
        EFFECT_PRED=_inhibition(predicted),
        EFFECT_GIVEN=_inhibition(estimated),
        EFFECT=_inhibition(true) + rng.normal(0, 5, n),
    )


def _trial(rng: np.random.Generator) -> pd.DataFrame:
    dose = np.array([0, 25, 50, 100])

    def responding(share_absorbed: float) -> Floats:
        return 1 / (1 + np.exp(1.7 - 0.04 * _inhibition(_AUC_PER_MG * dose * share_absorbed)))

    responders = rng.binomial(150, responding(0.5 * 0.65))
    return pd.DataFrame(
        {"DOSE": dose, "N": 150, "RESPONDERS": responders, "P": responding(0.9), "P_SE": 0.02}
    )


def files() -> dict[str, str]:
    rng = generator(0, "chain demo")
    tables = {
        "solution_studies": _solution_studies(rng),
        "subjects": _subjects(rng),
        "trial": _trial(rng),
    }
    return {
        "chain.toml": _CHAIN,
        **{
            f"{name}.csv": table.to_csv(index=False, float_format="%.5g")
            for name, table in tables.items()
        },
        "README.txt": NOTE + "\n\nTo run it again, from this folder:\nwhereoff chain chain.toml\n",
    }
