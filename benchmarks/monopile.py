"""Accuracy of the mudline stress and its fatigue damage on a simulated monopile, with gauges above the waves only.

The model is trained on a `modes` source. The truth is the direct integration of tests/fixtures/monopile.py, in which
each seed has its own waves, wind and rotor mass. With --uncertain-soil it also has its own soil stiffness, within 20%,
and the source has the two bounds as variants. With --gain-std each seed's gauges have their own gain errors.

    python -m benchmarks.monopile [--seeds 12] [--first-seed 1000] [--uncertain-soil] [--gain-std 0.01 ...]
"""

import argparse
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import morfast
from morfast.assessment.fatigue import FatigueDetail, RainflowAccumulator
from morfast.assessment.findings import CredibleInterval
from morfast.assessment.sn_curves import DNV_CLASSES
from morfast.settings.modes import ModesSettings
from morfast.structural.modes import generate_modal_snapshots
from tests.fixtures.monopile import (
    RATE_HZ,
    SEA_STATES,
    SENSORS,
    SOIL_TOLERANCE,
    SOIL_VARIANTS,
    SOURCE_SETTINGS,
    simulate_record,
    write_models,
)

RECORD_SECONDS = 600
PATH_COUNT = 50
LEVEL = 0.9
MUDLINE_TERMS = pd.DataFrame({"channel": ["mudline"], "field": "stress", "point": 0, "weight": 1.0})
CURVE = DNV_CLASSES["D"].create_curve("cathodic")
DETAIL = FatigueDetail("mudline", CURVE.category, curve=CURVE)


def train_model(variants):
    """Train the `auto` method on records of the `modes` source, with the given `variants` of the FE model."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_models(Path())
        snapshots = generate_modal_snapshots(ModesSettings(**SOURCE_SETTINGS, variants=variants), RATE_HZ)
    start = time.process_time()
    model = morfast.fit(snapshots, SENSORS)
    print(f"Training took {time.process_time() - start:.0f} s. The look-around is {model.look_around_ns / 1e9:.1f} s.")
    return model


def compute_damage(paths):
    """Compute the damage of each of the stress `paths`, shape (path, time)."""
    return RainflowAccumulator.from_paths(np.asarray(paths, float), DETAIL).close_residue(DETAIL).damage[:, 0]


def score_record(model, record, gains):
    """Score the estimate of one record whose gauges have these `gains`, adapted to its own readings."""
    readings = record.readings * gains
    truth = record.mudline_stress.to_numpy()
    mudline = model.predict(readings, history=readings).combine(MUDLINE_TERMS)
    frame_wise = model.predict(readings.reset_index(drop=True)).combine(MUDLINE_TERMS)
    lower, upper = mudline.quantile([(1 - LEVEL) / 2, (1 + LEVEL) / 2]).transpose("quantile", ...).values[..., 0]
    paths = mudline.paths(PATH_COUNT).transpose("sample", "time", "channel").values[..., 0]
    damage = CredibleInterval.from_samples(compute_damage(paths), LEVEL)
    (true_damage,) = compute_damage([truth])
    return {
        "stress_rms": truth.std(),
        "frame_wise_nrmse": np.linalg.norm(frame_wise.mean().values[:, 0] - truth) / np.linalg.norm(truth),
        "nrmse": np.linalg.norm(mudline.mean().values[:, 0] - truth) / np.linalg.norm(truth),
        "stress_coverage": np.mean((lower <= truth) & (truth <= upper)),
        "damage_ratio": damage.median / true_damage,
        "damage_half_width": (damage.upper - damage.lower) / 2 / damage.median,
        "damage_coverage": float(damage.lower <= true_damage <= damage.upper),
    }


def print_scores(scores):
    """Print the mean of each score by sea state and over all cases, with the extremes of the error."""
    table = pd.concat([scores, scores.assign(sea="all")]).groupby("sea", sort=False)
    extremes = table.agg(
        max_nrmse=("nrmse", "max"), min_damage_ratio=("damage_ratio", "min"), max_damage_ratio=("damage_ratio", "max")
    )
    print(table.mean().join(extremes).T.round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12, help="the number of records in each sea state")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--uncertain-soil", action="store_true")
    parser.add_argument("--gain-std", type=float, nargs="+", default=[0.0, 0.01], help="a table is printed for each")
    arguments = parser.parse_args()
    model = train_model(SOIL_VARIANTS if arguments.uncertain_soil else [])
    soil_tolerance = SOIL_TOLERANCE if arguments.uncertain_soil else 0.0
    rows = []
    for index, (name, sea) in enumerate(list(SEA_STATES.items()) * arguments.seeds):
        seed = arguments.first_seed + index
        record = simulate_record([sea], RECORD_SECONDS, seed, soil_tolerance)
        gain_errors = np.random.default_rng([1, seed]).standard_normal(record.readings.shape[1])
        for gain_std in arguments.gain_std:
            rows.append({"sea": name, "gain_std": gain_std, **score_record(model, record, 1 + gain_std * gain_errors)})
    for _, scores in pd.DataFrame(rows).groupby("gain_std"):
        print_scores(scores)


if __name__ == "__main__":
    main()
