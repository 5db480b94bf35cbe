"""Time and memory to read 10 million simulated rows, beside pandas.read_csv on the same numbers.

python -m benchmarks.reading     (Linux or macOS)
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scaling import measure

ROWS, REPLICATES = 10_000, 1_000
KEPT_MB = 4 * 8 * ROWS * REPLICATES / 1e6
_OURS = """
import numpy, sys
from whereoff.readers.load import load, load_replicates
from whereoff.readers.matching import match_replicates
data = load("data.csv").table
match_replicates(data, numpy.ones(len(data), bool), load_replicates(sys.argv[1]), ["ID", "TIME"], "DV")
"""
_READERS = {
    "pandas.read_csv, CSV": ["-c", "import pandas; pandas.read_csv('sims.csv')"],
    "whereoff, read and matched, CSV": ["-c", _OURS, "sims.csv"],
    "whereoff, read and matched, NONMEM table": ["-c", _OURS, "simtab"],
    "whereoff read, NONMEM table, with table.csv written": ["-m", "whereoff", "read", "simtab"],
}


def write_files(folder):
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"ID": np.arange(ROWS) // 10 + 1, "TIME": np.arange(ROWS) % 10 * 1.5})
    design.to_csv(folder / "data.csv", index=False)
    plain = [f",{i},{t:g}," for i, t in design.itertuples(index=False)]
    padded = [f" {i:11.4E} {t:11.4E} " for i, t in design.itertuples(index=False)]
    pool = rng.lognormal(size=100_000)
    short, wide = (
        np.array([f"{value:{style}}\n" for value in pool], object) for style in (".5g", "11.4E")
    )
    with (folder / "sims.csv").open("w") as csv, (folder / "simtab").open("w") as table:
        csv.write("REP,ID,TIME,DV\n")
        for rep in range(1, REPLICATES + 1):
            picks = rng.integers(len(pool), size=ROWS)
            csv.write("".join(str(rep) + np.array(plain, object) + short[picks]))
            table.write("TABLE NO.  1\n ID          TIME        DV\n")
            table.write("".join(np.array(padded, object) + wide[picks]))


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        found = {
            name: min(measure(line, folder) for _ in range(3)) for name, line in _READERS.items()
        }
    peer = next(iter(found.values()))[0]
    print(
        "| Reader | Seconds | Times pandas | Peak MB | Times the columns kept |\n|---|---|---|---|---|"
    )
    for name, (seconds, peak) in found.items():
        print(
            f"| {name} | {seconds:.1f} | {seconds / peer:.2f} | {peak:,.0f} | {peak / KEPT_MB:.2f} |"
        )


if __name__ == "__main__":
    main()
