"""CPU time beside rxode2 and nlmixr2, in one run on one core.

python -m benchmarks.peers [--shared ../shared] [--only NAME]     (Rscript must be on the PATH)
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

import whereoff
from benchmarks import references

ACCURACY = 1e-5
SUBJECTS, REPLICATES = 100, 200
START_FOLD = 1.5
FITS = ("theophylline", "warfarin", "pfbs-cross-species", "mavoglurant")
_EQUATIONS = """d/dt(gut) = -KA * gut
d/dt(central) = KA * gut - (CL + Q) / V1 * central + Q / V2 * tissue
d/dt(tissue) = Q / V1 * central - Q / V2 * tissue
d/dt(response) = KOUT * (100 * (1 - central / V1 / (IC50 + central / V1)) - response)
response(0) = 100
"""
_VALUES = {"KA": 1.0, "CL": 5.0, "V1": 40.0, "Q": 8.0, "V2": 80.0, "KOUT": 0.1, "IC50": 1.0}
_TIMES = [0.5, 1, 2, 4, 8, 12, 23, 47, 95, 143, 145, 148, 156, 168, 192, 240]
_FIRST_FIT = "import sys, whereoff; whereoff.fit(*sys.argv[1:]).estimates"


def _cpu(function, repeats=1):
    def once():
        start = time.process_time()
        result = function()
        return time.process_time() - start, result

    return min((once() for _ in range(repeats)), key=lambda pair: pair[0])


def _in_r(task, folder, argument):
    script = Path(__file__).with_suffix(".R")
    done = subprocess.run(
        ["Rscript", script, task, folder, str(argument)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return pd.read_csv(folder / "result.csv")


def simulation(folder):
    """Each solver gets the loosest tolerance at which it meets ACCURACY on 100 subjects."""
    rng = np.random.default_rng(1)
    some, many = (
        pd.DataFrame({name: value * rng.lognormal(0, 0.3, n) for name, value in _VALUES.items()})
        for n in (SUBJECTS, SUBJECTS * REPLICATES)
    )
    some.to_csv(folder / "some.csv", index=False)
    many.to_csv(folder / "many.csv", index=False)
    (folder / "equations.txt").write_text(_EQUATIONS)
    np.savetxt(folder / "times.txt", _TIMES)
    theirs = _in_r("simulate", folder, ACCURACY)
    rows = pd.DataFrame(
        [{"TIME": 0, "AMT": 100, "II": 24, "ADDL": 6}, *({"TIME": t} for t in _TIMES)]
    )
    data = some.assign(ID=range(1, SUBJECTS + 1)).merge(rows, how="cross")
    model = {
        "equations": _EQUATIONS,
        "observations": {"response": {"error": "additive", "sd": 1.0}},
    }
    path, exact = folder / "model.toml", np.loadtxt(folder / "exact.txt")
    path.write_text(tomlkit.dumps(model))
    for tolerance in 10.0 ** -np.arange(2, 10.5, 0.5):
        values = whereoff.simulate(data, path, typical=True, tolerance=tolerance).values[0]
        if (error := np.abs(values / exact - 1).max()) <= ACCURACY:
            break
    parameters = {name: {"value": value, "subject_sd": 0.3} for name, value in _VALUES.items()}
    path.write_text(tomlkit.dumps(model | {"parameters": parameters}))
    design = data.drop(columns=list(_VALUES))
    ours, _ = _cpu(
        lambda: whereoff.simulate(design, path, REPLICATES, tolerance=tolerance).table, 3
    )
    print(
        "\n| Solver | Tolerance | Largest error | µs per subject | Times whereoff's |\n"
        "|---|---|---|---|---|"
    )
    lines = [
        ("whereoff", tolerance, error, ours),
        *((f"rxode2, {r[0]}", *r[1:]) for r in theirs.to_numpy()),
    ]
    for name, tolerance, error, seconds in lines:
        each = 1e6 * seconds / len(many)
        print(
            f"| {name} | {tolerance:.1e} | {error:.1e} | {each:.1f} | {seconds / ours:.1f} |",
            flush=True,
        )


def _as_nlmixr2(model):
    ini, body = [], []
    for name, one in model["parameters"].items():
        ini += [f"l{name} <- {np.log(one['value'])}"]
        ini += [f"eta{name} ~ {one['subject_sd'] ** 2}"] if "subject_sd" in one else []
        scaled = f" * WT^{one['allometry']}" if "allometry" in one else ""
        body += [f"{name} <- exp(l{name}{f' + eta{name}' * ('subject_sd' in one)}){scaled}"]
    equations = model["equations"].replace("pca", "R").splitlines()
    body += [
        *equations,
        *["f(gut) <- F"] * ("doses" in model),
        *["pca <- R"] * (len(model["observations"]) > 1),
    ]
    for name, one in model["observations"].items():
        kinds = {
            "sd": "lnorm" if one["error"] == "lognormal" else "add",
            "additive_sd": "add",
            "proportional_sd": "prop",
        }
        terms = {f"{name}_{key}": (kind, one[key]) for key, kind in kinds.items() if key in one}
        ini += [f"{term} <- {value}" for term, (_, value) in terms.items()]
        body += [f"{name} ~ " + " + ".join(f"{kind}({term})" for term, (kind, _) in terms.items())]
    text = "\n".join(["function() {", "ini({", *ini, "})", "model({", *body, "})", "}"])
    return text.replace("\nF <-", "\nFPO <-").replace("<- F\n", "<- FPO\n")


def _first_fit(folder, cold):
    """In a new process with an empty model cache; if `cold`, as just after installing."""
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(["WHEREOFF_CACHE", *["NUMBA_CACHE_DIR"] * cold], cache)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-c", _FIRST_FIT, folder / "data.csv", folder / "model.toml"]
        subprocess.run(command, env=os.environ | caches, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def fit(folder, shared, name):
    """From the same starting values, each with its defaults, standard errors and CWRES."""
    case = references.load(shared, name)
    path = case.write(folder / "model.toml", START_FOLD)
    model = tomllib.loads(path.read_text())
    case.data.to_csv(folder / "data.csv", index=False)
    (folder / "model.R").write_text(_as_nlmixr2(model))
    whereoff.fit(case.data, path, evaluate=True)
    ours, found = _cpu(lambda: whereoff.fit(case.data, path).to_dict()["fit"], 2)
    is_smallest = name == FITS[0]
    first = _first_fit(folder, cold=False)
    cold = f" ({_first_fit(folder, cold=True):.1f} after installing)" if is_smallest else ""
    theirs = _in_r("fit", folder, "first" if is_smallest else "compiled").iloc[0]
    observed = case.data.query("EVID == 0")["DV"]
    logged = model["observations"]["conc"]["error"] == "lognormal"
    gap = theirs["ofv"] - (2 * np.log(observed).sum() if logged else 0) - found["ofv"]
    their_first = f"{theirs['first']:.1f}" if is_smallest else ""
    print(
        f"| {name} | {ours:.2f} | {theirs['compiled']:.1f} | {theirs['compiled'] / ours:.0f} "
        f"| {gap:.2f} | {first:.1f}{cold} | {their_first} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--only", default="", help="simulation, or the name of a fit")
    arguments = parser.parse_args()
    os.environ.update(WHEREOFF_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only in "simulation":
            simulation(Path(folder))
        print(
            "\n| Fit | whereoff, s | nlmixr2, s | Ratio | nlmixr2's OFV above ours "
            f"| First fit, s | nlmixr2's first fit, s |\n|{'---|' * 7}"
        )
        for name in (name for name in FITS if arguments.only in name):
            fit(Path(folder), arguments.shared, name)


if __name__ == "__main__":
    main()
