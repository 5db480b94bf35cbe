import numpy as np
import pandas as pd
import pytest

from whereoff import InputError
from whereoff.readers.load import load, load_replicates
from whereoff.readers.matching import match_replicates

DATA = pd.DataFrame(
    {"ID": [1, 1, 1, 1, 2, 2], "TIME": [0, 0, 1 / 3, 1 / 3, 0, 2], "EVID": [1, 0, 0, 0, 1, 0]}
)
WANTED = (DATA["EVID"] == 0).to_numpy()
LONG = pd.concat(DATA.assign(REP=rep, ROW=range(1, 7)) for rep in range(1, 26)).reset_index(
    drop=True
)
LONG["DV"] = 100 * LONG["REP"] + LONG["ROW"]
KEYED = LONG.drop(columns="ROW")


def match(long, tmp_path, **saving):
    long.to_csv(tmp_path / "sims.csv", index=False, **saving)
    return match_replicates(
        load(DATA).table, WANTED, load_replicates(tmp_path / "sims.csv"), ["ID", "TIME"], "DV"
    )


@pytest.mark.parametrize(
    ("long", "saving"),
    [
        (LONG.sample(frac=1, random_state=0), {}),
        (KEYED, {"float_format": "%.5g"}),
        (KEYED, {"sep": ";", "decimal": ","}),
        (KEYED[KEYED["EVID"] == 0], {}),
        (KEYED.drop(columns="REP"), {"sep": " "}),
        (KEYED.sort_values(["ID", "TIME"], ascending=False, kind="stable"), {}),
    ],
)
def test_every_layout_gives_the_same_matrix(tmp_path, long, saving):
    expected = np.add.outer([2, 3, 4, 6], 100 * np.arange(1, 26))
    np.testing.assert_equal(match(long, tmp_path, **saving).values, expected)


@pytest.mark.parametrize(
    ("long", "message"),
    [
        (KEYED[KEYED["ID"] == 1], "has no row for ID 2, TIME 2"),
        (KEYED[:-1], "25 replicates but 24 rows for ID 2"),
        (KEYED.assign(TIME=KEYED["TIME"] * 60), "has no row for"),
        (KEYED.assign(DV=KEYED["DV"].mask(KEYED.index == 5)), "an empty DV"),
        (
            KEYED.assign(DV=KEYED["DV"].astype(object).mask(KEYED.index == 5, "x")),
            "line 7: DV is 'x'",
        ),
        (KEYED.assign(REP=KEYED["REP"].mask(KEYED.index == 5, 2)), "skips a replicate"),
        (KEYED[KEYED["REP"] < 6], "at least 20"),
    ],
)
def test_replicates_that_do_not_match_are_refused(tmp_path, long, message):
    with pytest.raises(InputError, match=message):
        match(long, tmp_path)
