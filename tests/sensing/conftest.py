"""A beam, and a model of it from each method."""

import numpy as np
import pandas as pd
import pytest

import morfast
from tests.sensing.cases import create_beam_case

TRAINING_STEPS = {"gaussian": None, "paper": 150, "auto": 250}


@pytest.fixture(scope="session")
def beam():
    """The training and test events."""
    return create_beam_case(np.random.default_rng(0), 1500)


@pytest.fixture(scope="session")
def models(beam):
    """The fitted model of each method."""
    return {
        method: morfast.fit(beam.snapshots, beam.sensors, method, steps=steps)
        for method, steps in TRAINING_STEPS.items()
    }


@pytest.fixture(params=list(TRAINING_STEPS))
def model(request, models):
    """Each method's model in turn."""
    return models[request.param]


@pytest.fixture
def readings(beam):
    """A new table of twelve frames at 20 Hz."""
    return beam.readings[:12].set_axis(pd.date_range("2026-03-01", periods=12, freq="50ms", name="time"))
