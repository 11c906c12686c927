"""The load test tutorial, on the openLAB files. Its stages run in this process, which costs far less than a flow."""

import re
from pathlib import Path

import numpy as np
import pytest

from morfast.assessment.verdict import Status
from tests.fixtures.stage_runs import run_pipeline

PAGE = Path(__file__).parents[2] / "docs" / "tutorial-load-test.md"
HELD_DEFLECTIONS_MM = [5, 10, 20, 30, 40, 50, 60]
UNLOADED_PERIODS = [("15:30", "16:05"), ("17:05", "17:35"), ("18:18", "18:30")]


def test_held_deflections_are_kept_and_the_cracked_girder_is_reported(tmp_path, real_data, monkeypatch, capsys):
    text = PAGE.read_text()
    for file_name, content in re.findall(r'(?ms)^```\w+ title="(.+?)"\n(.*?)^```', text):
        (tmp_path / file_name).write_text(content)
    (tmp_path / "logger").symlink_to(real_data / "catman")
    monkeypatch.chdir(tmp_path)
    run_pipeline(tmp_path / "fleet.yaml")
    namespace = {}
    exec(re.search(r"(?ms)^```python\n(.*?)^```", text)[1], namespace)

    printed = np.array(re.findall(r"(\S+) mm, estimated (\S+) mm", capsys.readouterr().out), float)
    for deflections_mm in printed.T:
        assert deflections_mm.tolist() == pytest.approx(HELD_DEFLECTIONS_MM, rel=0.1)
    bridge = namespace["bridge"]
    for times in UNLOADED_PERIODS:
        period = [f"2025-05-06T{time}" for time in times]
        assert abs(np.nanmedian(bridge.conditioned(*period).response.sel(channel="LWA_4 CH=45"))) < 0.5
        assert abs(np.nanmedian(bridge.estimates(*period)["mean"])) < 6
    assert bridge.findings().reasons[0].status == Status.INSPECT
