"""Environment channels are chosen by role or unit, and are kept as logged."""

import numpy as np
import pytest

from morfast.periods import ALWAYS, SECOND
from morfast.settings.channels import ChannelSettings
from morfast.signals.channel_mapping import ChannelMapping
from morfast.signals.samples import ChannelSeries
from morfast.signals.window_assembly import assemble_window
from tests.fixtures.conditioning import condition_series


@pytest.mark.parametrize(
    ("settings", "units", "expected"),
    [
        ({}, "degC", True),
        ({}, "m", False),
        ({"role": "environment"}, "m", True),
        ({"role": "structure"}, "degC", False),
        ({"temperature": True}, "", True),
        ({"temperature": True, "role": "structure"}, "", False),
    ],
)
def test_role_overrides_the_unit(settings, units, expected):
    mapping = ChannelMapping({"X*": ChannelSettings(**settings)}, None)
    assert mapping.is_environment("X1", units) is expected


@pytest.mark.parametrize(
    ("units", "valid", "invalid"),
    [("degC", [-45, 180], [-127, 850]), ("degF", [-50, 350], [-999, 1562]), ("K", [-20, 450], [-9999, 1123])],
)
def test_error_codes_of_a_thermometer_are_out_of_range_by_default(units, valid, invalid):
    minimum, maximum = ChannelMapping({}, None).get_valid_range("T1", units)
    assert invalid[0] < minimum < valid[0] < valid[1] < maximum < invalid[1]


def test_a_stated_range_replaces_the_default_of_a_thermometer():
    mapping = ChannelMapping({"T1": ChannelSettings(range=(0, 1200))}, None)
    assert mapping.get_valid_range("T1", "degC") == (0, 1200)


def test_environment_channel_keeps_flat_lines_steps_and_spikes():
    level = np.random.default_rng(0).normal(5, 0.01, 3600)
    level[600:900] = 5.0
    level[1800:] += 3
    level[2500] += 50
    level[3000] = np.nan
    level[3100] = 1e38
    signal = condition_series(ChannelSeries(np.arange(3600) * SECOND, ("Level",), level[None]), 1.0)
    minutes = assemble_window([], [signal], {"Level": "m"}, ALWAYS).minutes

    expected = np.nanmean(np.where(level > 1e30, np.nan, level).reshape(60, 60), axis=1)
    np.testing.assert_allclose(minutes.baseline[:, 0], expected)
    assert minutes.flagged.sum(["time", "channel"]).values.tolist() == [1, 1, 0, 0, 0, 0]
    assert minutes.temperature.item()
