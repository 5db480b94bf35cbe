"""Time and peak memory of `whereoff species` and `whereoff fit`, from files to the written report.

python -m benchmarks.scaling     (Linux or macOS)
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import coverage, pk

REPLICATES = 1000
SUBJECTS = (40, 400, 4000)
OBSERVATIONS = (1_000, 10_000)


def write_study(folder, observations):
    rng, design = np.random.default_rng(1), pk.serial(observations // 40)
    rows = design.frame()
    values = np.exp(pk.simulate(design, pk.Model(), rng, 1 + REPLICATES)).reshape(
        1 + REPLICATES, -1
    )
    rows.assign(DV=values[0]).to_csv(folder / "data.csv", index=False)
    with (folder / "sims.csv").open("w", newline="") as stream:
        for rep in range(1, 1 + REPLICATES):
            one = rows[["ID", "TIME"]].assign(REP=rep, DV=values[rep])
            one.to_csv(stream, index=False, header=rep == 1, float_format="%.5g")


def measure(arguments, folder):
    """Seconds and peak megabytes of one child process."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def fits():
    print("\n| Subjects fitted | Seconds | Peak MB |\n|---|---|---|")
    for subjects in SUBJECTS:
        with tempfile.TemporaryDirectory() as folder:
            data, model = coverage.study(np.random.default_rng(1), subjects)
            data.to_csv(Path(folder, "data.csv"), index=False)
            Path(folder, "model.toml").write_text(model)
            seconds, peak = measure(
                ["-m", "whereoff", "fit", "data.csv", "--model", "model.toml"], folder
            )
            print(f"| {subjects:,} | {seconds:.1f} | {peak:,.0f} |", flush=True)


def main():
    commands = {
        "whereoff species": ["-m", "whereoff", "species", "data.csv", "--simulations", "sims.csv"],
        "pandas.read_csv of the replicates": ["-c", "import pandas; pandas.read_csv('sims.csv')"],
    }
    print("| Command | Observations | Seconds | Peak MB |\n|---|---|---|---|")
    seconds = {}
    for observations in OBSERVATIONS:
        with tempfile.TemporaryDirectory() as folder:
            write_study(Path(folder), observations)
            for name, arguments in commands.items():
                best, peak = min(measure(arguments, folder) for _ in range(3))
                seconds[name, observations] = best
                print(f"| {name} | {observations:,} | {best:.1f} | {peak:,.0f} |", flush=True)
    small, large = (seconds["whereoff species", n] for n in OBSERVATIONS)
    print(f"\nTen times the observations take {large / small:.1f} times as long.")


if __name__ == "__main__":
    main()
    fits()
