"""The manual's examples run, and its links and options exist."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import jsonschema
import pytest
import typer
from typer.testing import CliRunner

from whereoff.chain.spec import Chain
from whereoff.cli.app import app
from whereoff.demo import species_case
from whereoff.model.model import read_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_options_and_files_are_right(page, tmp_path):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"(?m)^whereoff (\w+) ([^#\n]*)", "".join(blocks(page, "sh"))):
        known = {option for one in commands[name].params for option in one.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= known
    for block in blocks(page, "toml"):
        content = tomllib.loads(block)
        if "interface" in content:
            Chain.model_validate(content)
        elif "equations" in content:
            (tmp_path / "model.toml").write_text(block, encoding="utf-8")
            read_model(tmp_path / "model.toml")


@pytest.mark.slow
def test_the_first_diagnosis_goes_as_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, said = ROOT / "docs/first-diagnosis.md", ""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        done = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert done.exit_code == 0
        said += done.output
    assert all(line in said for line in "".join(blocks(page, "text")).splitlines())
    schema = json.loads((ROOT / "docs/results.schema.json").read_text())
    for path in tmp_path.rglob("results.json"):
        jsonschema.validate(json.loads(path.read_text()), schema)


@pytest.mark.slow
def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in species_case.files().items():
        Path(name).write_text(text)
    names = {}
    exec("".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert (
        names["verdict"] == "misfit"
        and 0 <= names["tail"] <= 1
        and Path("results/report.docx").exists()
    )
