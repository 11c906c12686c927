"""The truss tutorial, with the real CalculiX. Its stages run in this process, which costs far less than a flow."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from morfast.services.report import write_report
from morfast.settings.loading import load_fleet
from tests.fixtures.stage_runs import run_pipeline

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = DOCS / "examples" / "truss"


@pytest.mark.skipif(not shutil.which("ccx"), reason="CalculiX (ccx) is not installed")
def test_members_without_a_gauge_have_the_fatigue_damage_of_the_solver(tmp_path, monkeypatch, capsys):
    commands = re.findall(r"(?m)^```sh\n(.*)\n```", (DOCS / "tutorial-truss.md").read_text())
    assert commands == ["python solve.py", "morfast run fleet.yaml", "python compare.py"]
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    runpy.run_path("solve.py", run_name="__main__")
    run_pipeline(tmp_path / "fleet.yaml")
    assert write_report(load_fleet(tmp_path / "fleet.yaml")).problems == []
    runpy.run_path("compare.py", run_name="__main__")

    assert set(pd.read_csv("hotspots.csv").member).isdisjoint(pd.read_csv("sensors.csv").member)
    rows = re.findall(r"(\S+): CalculiX (\S+), morfast (\S+)", capsys.readouterr().out)
    ratios = {member: float(actual) / float(expected) for member, expected, actual in rows}
    assert [ratios["U1-L2"], ratios["L4-U5"]] == pytest.approx([1, 1], abs=0.15)
    # The tutorial explains why noise raises the damage of the lightly stressed hanger.
    assert 1 < ratios["L11-U11"] < 1.3
    (page,) = (tmp_path / "report" / "structures").rglob("*.html")
    assert "Estimate of stress from N (MPa)" in page.read_text()


def test_the_independent_rainflow_count_is_that_of_the_standard():
    count_cycles = runpy.run_path(str(EXAMPLE / "compare.py"))["count_cycles"]
    # This is the worked example of ASTM E1049.
    ranges, counts = count_cycles(np.array([-2.0, 1, -3, 5, -1, 3, -4, 4, -2])).T
    assert pd.Series(counts).groupby(ranges).sum().to_dict() == {3: 0.5, 4: 1.5, 6: 0.5, 8: 1, 9: 0.5}
