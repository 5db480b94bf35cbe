"""The fits in ../shared as model files, with the estimates and the OFV that their tools reached."""

import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import tomlkit

import whereoff

ORAL = "d/dt(gut) = -KA * gut\nd/dt(central) = KA * gut - CL / V * central\n"
_EXCHANGE = """d/dt(central) = {inflow} - (CL + Q) / V1 * central + Q / V2 * tissue
d/dt(tissue) = Q / V1 * central - Q / V2 * tissue
conc = {scale} * central / V1
"""
_TWO_ORAL = "d/dt(gut) = -KA * gut\n" + _EXCHANGE.replace("{inflow}", "KA * gut")
_WARFARIN = (
    ORAL + "conc = central / V\npca(0) = E0\n"
    "d/dt(pca) = KOUT * E0 * (1 - conc / (IC50 + conc)) - KOUT * pca\n"
)
NLMIXR2 = (
    *("theophylline", "warfarin", "warfarin-chain", "mavoglurant"),
    *("pfbs-cross-species", "nilvadipine-cross-species"),
)
NONMEM = ("pheno", "oral2cpt", "oral1cpt_lag_sim", "iv2cpt_comma")


@dataclass(frozen=True)
class Reference:
    data: pd.DataFrame
    model: dict
    ofv: float
    outputs: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The tool's predictions and residuals, one row for each observation."""

    def write(self, path, fold=1.0):
        """With every value and SD `fold` times too high or too low, by turns."""
        model, turn = json.loads(json.dumps(self.model)), 0
        for part in (*model["parameters"].values(), *model["observations"].values()):
            for key in ("value", "subject_sd", "sd", "additive_sd", "proportional_sd"):
                if key in part and not part.get("fixed"):
                    part[key], turn = part[key] * fold ** (-1) ** turn, turn + 1
        path.write_text(tomlkit.dumps(model), encoding="utf-8")
        return path


def load(shared, name):
    if name in NONMEM:
        return _nonmem(shared / "formats/nonmem" / name, name)
    return _nlmixr2(shared / "reference" / name, name)


def _nlmixr2(folder, name):
    found, data = (
        json.loads((folder / "estimates.json").read_text()),
        pd.read_csv(folder / "data.csv", na_values="."),
    )
    parameters = {key: {"value": one["estimate"]} for key, one in found["theta"].items()}
    for key, variance in found["omega_variance"].items():
        parameters[key.removeprefix("eta.").upper()]["subject_sd"] = variance**0.5
    sd = found["sigma_sd"]
    model = {
        "parameters": parameters,
        "observations": {"conc": {"error": "lognormal", "sd": sd.get("log.sd")}},
    }
    if name == "theophylline":
        model["equations"] = ORAL + "conc = central / V"
        model["observations"] = {"conc": {"error": "additive", "sd": sd["add.sd"]}}
    elif name == "mavoglurant":
        model["equations"] = _EXCHANGE.format(inflow=0, scale=1000)
    elif name.startswith("warfarin"):
        both = {"additive_sd": sd["cp.add"], "proportional_sd": sd["cp.prop"]}
        model["equations"] = _WARFARIN
        model["observations"] = {
            "conc": {"error": "combined", "dvid": 1, **both},
            "pca": {"error": "additive", "dvid": 2, "sd": sd["pca.add"]},
        }
        data = data[data["TRAIN"] == 1] if "TRAIN" in data else data
    else:
        model["equations"] = _TWO_ORAL.format(scale=1)
        model["doses"] = {"po": {"into": "gut", "fraction": "F"}, "iv": {"into": "central"}}
        data = data.drop(columns="ROUTE")
        for key, exponent in {"CL": 0.75, "Q": 0.75, "V1": 1.0, "V2": 1.0}.items():
            parameters[key]["allometry"] = exponent
    path = folder / "cwres_recomputed.csv"
    outputs = (
        pd.read_csv(path).rename(columns={"CWRES_SYMMETRIC_ROOT": "CWRES"})
        if path.exists()
        else pd.DataFrame()
    )
    return Reference(data, model, found["ofv"] - found.get("two_sum_log_dv", 0), outputs)


def _nonmem(folder, name):
    run = whereoff.read(folder / "sdtab1" if name == "pheno" else folder)
    fitted = whereoff.read(next(folder.glob("*.ext")))
    estimate = fitted.parts["estimates"].set_index("PARAMETER")["ESTIMATE"].to_dict()
    theta = [None, *(value for key, value in estimate.items() if key.startswith("THETA"))]

    def varying(value, i):
        return {"value": float(value), "subject_sd": estimate[f"OMEGA({i},{i})"] ** 0.5}

    def signed(i):
        return {"value": theta[i], "transform": "none"}

    error = {"error": "proportional", "sd": estimate["SIGMA(1,1)"] ** 0.5}
    model = {"observations": {"conc": error}}
    if name == "pheno":
        data = pd.read_csv(folder / "pheno.dta", sep=r"\s+")
        model["equations"] = (
            "volume = V * WGT * (1 + LOW * (APGR < 5))\n"
            "d/dt(central) = -CL * WGT / volume * central\nconc = central / volume"
        )
        model["parameters"] = {
            "CL": varying(theta[1], 1),
            "V": varying(theta[2], 2),
            "LOW": signed(3),
        }
    elif name == "iv2cpt_comma":
        data = pd.read_csv(folder / "402.csv", skiprows=1, na_values=".").drop(columns="C")
        model["equations"] = _EXCHANGE.format(inflow=0, scale=1)
        model["parameters"] = {
            k: varying(theta[i], i) for i, k in enumerate(("V1", "CL", "V2", "Q"), 1)
        }
    elif name == "oral1cpt_lag_sim":
        data = pd.read_csv(folder / "mx19_2.csv")
        model["equations"] = (
            ORAL.replace("CL / V", "CL * (1 + RENAL * (CLCR - 65)) / V") + "conc = central / V"
        )
        model["parameters"] = {
            "CL": varying(theta[1], 1),
            "V": varying(theta[2], 2) | {"allometry": 1.0},
            "KA": varying(theta[3], 3),
            "LAG": {"value": theta[4]},
            "RENAL": signed(7),
        }
        model["doses"] = {"po": {"into": "gut", "lag": "LAG"}}
        model["observations"]["conc"] = {
            "error": "combined1",
            "proportional_sd": theta[5],
            "additive_sd": theta[6],
        }
    else:
        data = (
            pd.read_csv(folder / "analysis3.csv.gz", na_values=".")
            .query("BLQ == 0")
            .drop(columns="C")
        )
        clearance = "CL = CL0 * (EGFR / 90)^RENAL * (AGE / 35)^AGED * (ALB / 4.5)^BOUND\n"
        model["equations"] = clearance + _TWO_ORAL.format(scale=1000)
        model["parameters"] = {
            "KA": varying(np.exp(theta[1]), 1),
            "V1": varying(np.exp(theta[2]), 2) | {"allometry": 1.0},
            "CL0": varying(np.exp(theta[3]), 3) | {"allometry": 0.75},
            "V2": {"value": float(np.exp(theta[4])), "allometry": 1.0},
            "Q": {"value": float(np.exp(theta[5])), "allometry": 0.75},
            **{key: signed(i) for i, key in enumerate(("RENAL", "AGED", "BOUND"), 6)},
        }
        correlations = [
            estimate[f"OMEGA({i},{j})"]
            / (estimate[f"OMEGA({i},{i})"] * estimate[f"OMEGA({j},{j})"]) ** 0.5
            for i, j in ((2, 1), (3, 1), (3, 2))
        ]
        model["correlations"] = [{"parameters": ["KA", "V1", "CL0"], "values": correlations}]
        model["reference_weight"], error["fixed"] = 70.0, True
    return Reference(data, model, fitted.to_dict()["ofv"], run.table[run.table["CWRES"] != 0])
