"""The monopile tutorial, against the true mudline stress. Its stages run in this process."""

import re
from pathlib import Path

import numpy as np
import pytest

from morfast.assessment.verdict import CheckOutcome
from morfast.services.report import write_report
from morfast.settings.loading import load_fleet
from tests.fixtures.monopile import write_example
from tests.fixtures.stage_runs import run_pipeline
from tests.queries.test_findings import count_rainflow_cycles

PAGE = Path(__file__).parents[2] / "docs" / "tutorial-monopile.md"


def compute_design_damage(stress):
    """Return the damage on curve C with cathodic protection, in a wall of 60 mm."""
    ranges, counts = np.transpose(count_rainflow_cycles(stress))
    ranges = ranges * (60 / 25) ** 0.15
    return counts @ np.minimum(ranges**3 / 10**12.192, ranges**5 / 10**16.320)


def test_the_mudline_stress_and_its_damage_are_found_with_no_false_alarm(tmp_path, monkeypatch):
    text = PAGE.read_text()
    true_stress = write_example(tmp_path).mudline_stress.to_numpy()
    for file_name, content in re.findall(r'(?ms)^```\w+ title="(.+?)"\n(.*?)^```', text):
        (tmp_path / file_name).write_text(content)
    monkeypatch.chdir(tmp_path)
    run_pipeline(tmp_path / "fleet.yaml")
    write_report(load_fleet(tmp_path / "fleet.yaml"))
    namespace = {}
    exec(re.search(r"(?ms)^```python\n(.*?)^```", text)[1], namespace)

    estimate = namespace["turbine"].estimates()["mean"].sel(hotspot="mudline weld").values
    assert np.linalg.norm(estimate - true_stress) < 0.08 * np.linalg.norm(true_stress)
    weld = namespace["weld"]
    assert weld.damage.median == pytest.approx(compute_design_damage(true_stress), rel=0.1)
    assert weld.long_term.remaining_years.median > 2 * weld.remaining_years.median
    failed_checks = [check.name for check in namespace["findings"].checks if check.outcome == CheckOutcome.FAILED]
    assert set(failed_checks) == {"Fatigue of mudline weld", "Data"}
    # This period spans midnight, where two windows meet, and has sustained load.
    period = "2026-03-01T23:59", "2026-03-02T00:01"
    rebuilt = namespace["turbine"].posterior(*period).sel(point=[0]).mean()["stress"].values[:, 0]
    stored = namespace["turbine"].estimates(*period)["mean"].sel(hotspot="mudline weld").values
    np.testing.assert_allclose(stored, rebuilt, atol=1e-3)
    assert any("Damage-equivalent loads" in page.read_text() for page in (tmp_path / "report").rglob("*.html"))
