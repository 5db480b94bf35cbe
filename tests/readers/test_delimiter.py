"""Which mark parts the cells."""

import pytest

import whereoff


@pytest.mark.parametrize(("mark", "inside"), [(",", ";"), (";", ","), ("\t", ";"), (",", "|")])
def test_a_mark_in_every_cell_of_one_column_is_not_the_delimiter(tmp_path, mark, inside):
    rows = [
        ["ID", "TIME", "DV", "VEHICLE"],
        *([str(i), "1", "2", f"water{inside} 8 parts"] for i in range(40)),
    ]
    (tmp_path / "data.csv").write_text("".join(mark.join(row) + "\n" for row in rows))
    table = whereoff.read(tmp_path / "data.csv").table
    assert (list(table), len(table)) == (rows[0], 40)
