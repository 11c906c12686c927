"""The `auto` method on the Almere footbridge, against least squares: `python -m benchmarks.footbridge DIRECTORY`.

A centred 60 s median is removed. Every fourth strain gauge is an input, and the other 49 are learnt from one file.
The data are from the Smart Circular Bridge, by OWI-Lab (VUB).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import morfast
from benchmarks import print_table
from morfast.sensing.scores import SCORE_NAMES, compute_posterior_statistics, compute_scores
from tests.fixtures.least_squares import compute_linear_error

TEMPERATURE_CHANNELS = ["T-W-N-02", "T-T-N", "T-B-S", "T-W-S-02", "T-T-S", "T-W-S-13"]
CAMPAIGN_RECORDING = "20220901-1030"
TEST_RECORDINGS = ("20220901-1040", "20220414-1300")


def _load_strains(directory: Path, recording: str) -> pd.DataFrame:
    """Load the strains from the file whose name contains `recording`, and remove their rolling median."""
    readings = morfast.read(next(directory.glob(f"*{recording}*")))
    strains = readings.reset_coords(drop=True).to_pandas().drop(columns=TEMPERATURE_CHANNELS)
    return (strains - strains.rolling("60s", center=True).median()).dropna()


def _to_snapshots(strains: pd.DataFrame) -> xr.Dataset:
    return xr.Dataset({"strain": (("event", "point"), strains.to_numpy())}, {"point": np.array(strains.columns, str)})


def main() -> None:
    """Fit a model on the campaign recording, and print its scores on each test recording."""
    directory = Path(sys.argv[1])
    campaign = _load_strains(directory, CAMPAIGN_RECORDING)
    input_channels = list(campaign.columns[::4])
    sensors = pd.DataFrame({"channel": input_channels, "field": "strain", "point": input_channels})
    model = morfast.fit(_to_snapshots(campaign), sensors)
    rows = []
    for recording in TEST_RECORDINGS:
        strains = _load_strains(directory, recording)
        posterior = model.predict(strains[input_channels], history=strains[input_channels])
        statistics = compute_posterior_statistics(posterior, _to_snapshots(strains.drop(columns=input_channels)))
        rows.append([recording, compute_linear_error(campaign, strains, input_channels), *compute_scores(statistics)])
    print_table("The footbridge", ["Tested on", "Least squares", *SCORE_NAMES], rows)


if __name__ == "__main__":
    main()
