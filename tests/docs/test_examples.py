"""The docs' examples, run as a reader would run them."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet
from tests.fixtures.least_squares import compute_linear_error

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_page(tmp_path, cli, monkeypatch):
    """A function that writes a page's titled files, runs its commands and programs, and returns their output."""
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))

    def run_python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    def run_page(page):
        printed = []
        for language, title, text in BLOCK.findall((DOCS / page).read_text()):
            if title:
                (tmp_path / title).write_text(text)
            elif language == "python":
                printed.append(run_python("-c", text))
            elif language == "sh":
                for program, *arguments in map(shlex.split, text.splitlines()):
                    printed.append(run_python(*arguments) if program == "python" else cli(*arguments, cwd=tmp_path))
        return "".join(result.stdout for result in printed)

    return run_page


def test_the_api_example_reconstructs_the_beam(run_page, tmp_path):
    assert "quantile: 2" in run_page("api.md")
    model = morfast.load(tmp_path / "beam.model")
    x = np.linspace(0, 1, 41)
    moments = 400 * np.minimum(x * 0.6, 0.4 * (1 - x))
    readings = pd.DataFrame({channel: [moments[int(channel[1:])]] for channel in model.channels})
    error = model.predict(readings).mean().M.values[0] - moments
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(moments)


def test_the_store_opens_with_xarray_alone(tmp_path, monkeypatch, cli):
    fleet = BeamFleet(tmp_path, ("north-span",)).write_fleet().fleet_file
    for command in ("ingest", "reconstruct"):
        cli(command, fleet)
    monkeypatch.chdir(tmp_path)
    (example,) = (text for language, _, text in BLOCK.findall((DOCS / "store.md").read_text()) if language == "python")
    namespace = {}
    exec(example, namespace)
    xr.testing.assert_equal(namespace["estimates"], morfast.open_fleet(fleet)["north-span"].estimates())


def test_the_fe_tutorial_covers_the_solver_results(tmp_path, run_page, cli):
    shutil.copytree(DOCS / "examples" / "skew-deck", tmp_path, dirs_exist_ok=True)
    assert "skew-deck: ok" in run_page("tutorial-fe-model.md")
    scores = json.loads(cli("evaluate", "fleet.yaml", "--truth", "new_loads.nc", "--json", cwd=tmp_path).stdout)
    assert 0.92 <= scores["skew-deck"]["all 95%"]["value"] <= 0.98


def test_the_footbridge_tutorial_matches_the_linear_baseline_and_keeps_the_fault_out(tmp_path, run_page, real_data):
    (tmp_path / "logger").symlink_to(real_data / "footbridge")
    assert "check gauges, 2022-09-01" in run_page("tutorial-footbridge.md")
    bridge = morfast.open_fleet(tmp_path / "fleet.yaml")["footbridge"]
    periods = ("2022-09-01T10:30", "2022-09-01T10:40"), ("2022-09-01T10:40", "2022-09-01T10:50")
    campaign, test = (bridge.conditioned(*period).sel(channel=bridge.model.points) for period in periods)
    baseline = compute_linear_error(
        *(part.response.to_pandas().dropna() for part in (campaign, test)), bridge.model.channels
    )
    findings = bridge.findings()
    assert len(findings.trust.checks.gauges) == 49
    assert findings.trust.checks.days["2022-09-01"].error < 1.02 * baseline
    assert 0.9 <= findings.trust.checks.days["2022-04-14"].coverage[0.95] <= 0.98
    assert (campaign.flags > 0).mean() < 0.005

    faulty = "2022-04-14T13:10", "2022-04-14T13:20"
    assert bridge.readings(*faulty).to_dataarray().min() < -5000
    assert np.abs(bridge.conditioned(*faulty).response).max() < 100
    assert np.abs(bridge.estimates(*faulty)["mean"]).max() < 100
    assert bridge.baseline(*faulty).baseline.sel(channel="T-B-S").min() > 10

    # The gauges' levels moved by hundreds of microstrain between the two days, in a pattern that no load has.
    estimate = bridge.estimates(*periods[1]).sel(hotspot="B-S-03")
    measured = test.response.sel(channel="B-S-03")
    assert 0.8 < ((estimate.lower <= measured) & (measured <= estimate.upper)).mean() < 0.97


@pytest.mark.parametrize("page", ["fleet-file.md", "sources.md", "conditioning.md", "operations.md"])
def test_the_settings_shown_are_accepted(tmp_path, page):
    for text in (text for language, _, text in BLOCK.findall((DOCS / page).read_text()) if language == "yaml"):
        structure_text = "" if text.startswith("operations") else re.sub("(?m)^", "    ", text)
        fleet_text = f"structures:\n  north:\n    archives: logs\n{structure_text}\n{'' if structure_text else text}"
        (tmp_path / "fleet.yaml").write_text(text if "structures:" in text else fleet_text)
        assert len(load_fleet(tmp_path / "fleet.yaml").structures) == 1


def test_every_link_has_a_target():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                f"{page.name}: {anchor}"
            )
