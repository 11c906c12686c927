"""A baseline: sbi's flow-matching posterior estimation (FMPE), from readings to the coefficients of `paper`.

It has as many weights and as many training steps as the `paper` method.
"""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import torch
import xarray as xr
from sbi.inference import FMPE
from sbi.neural_nets import posterior_flow_nn

from benchmarks.accuracy.reference import MODEL_DIRECTORY, CachedDeckSetup
from morfast.sensing.estimators.morf.training import BATCH_SIZE
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.reduction.reduce import reduce_snapshots

TRAINING_STEP_COUNT = 6000
NOISY_COPY_COUNT = 20
"""sbi trains on a fixed table, so each event is repeated with several draws of the noise."""


class FmpeBaseline:
    """An FMPE posterior, which is trained unless its weights are cached.

    Args:
        setup: The deck and its sensors.
        log_directory: The directory for sbi's training logs.
    """

    def __init__(self, setup: CachedDeckSetup, log_directory: Path) -> None:
        self._model = setup.load_model("paper")
        mode_count = self._model.basis.modes.shape[1]
        # sbi infers the network's dimensions from example batches.
        example_coefficients = torch.randn(BATCH_SIZE, mode_count)
        example_readings = torch.randn(BATCH_SIZE, len(self._model.channels))
        build_network = posterior_flow_nn("mlp", hidden_features=400, num_layers=5)
        prior = torch.distributions.Independent(torch.distributions.Normal(torch.zeros(mode_count), 1), 1)
        trainer = FMPE(prior, build_network, tracker=Mock(log_dir=str(log_directory)), show_progress_bars=False)
        weights_path = MODEL_DIRECTORY / f"{setup.get_cache_name('fmpe')}.pt"
        if not weights_path.exists():
            torch.save(_train_network(trainer, setup).state_dict(), weights_path)
        network = build_network(example_coefficients, example_readings)
        network.load_state_dict(torch.load(weights_path, weights_only=True))
        self._posterior = trainer.build_posterior(network)

    def sample_fields(self, readings: pd.DataFrame, points: np.ndarray, sample_count: int) -> xr.Dataset:
        """Sample every field from the posterior.

        Args:
            readings: The readings, shape (time, channel).
            points: The labels of the points to evaluate.
            sample_count: The number of samples in each frame.

        Returns:
            The fields, shape (sample, time, point).
        """
        whitened = torch.tensor(self._model.observation_model.whiten_readings(readings.to_numpy()), dtype=torch.float32)
        frame_samples = [
            self._posterior.sample((sample_count,), x=frame, show_progress_bars=False).numpy() for frame in whitened
        ]
        coefficients = np.stack(frame_samples, axis=1)
        operator = OutputOperator.from_points(self._model.basis, points)
        outputs = operator.offset + operator.scale * (coefficients @ operator.modes.T)
        fields = zip(self._model.fields, np.split(outputs, len(self._model.fields), axis=2), strict=True)
        return xr.Dataset({name: (("sample", "time", "point"), values) for name, values in fields})


def _train_network(trainer: FMPE, setup: CachedDeckSetup) -> torch.nn.Module:
    # This seed gives the same basis as that of the `paper` model.
    rng = np.random.default_rng(0)
    source = reduce_snapshots(setup.generate_snapshots(), setup.sensors, None, rng)
    coefficients = np.tile(source.coefficients, (NOISY_COPY_COUNT, 1))
    exact_readings = np.tile(source.readings, (NOISY_COPY_COUNT, 1))
    readings = exact_readings + rng.standard_normal(exact_readings.shape)
    torch.manual_seed(0)
    trainer.append_simulations(
        torch.tensor(coefficients, dtype=torch.float32), torch.tensor(readings, dtype=torch.float32)
    )
    epoch_count = round(TRAINING_STEP_COUNT * BATCH_SIZE / len(coefficients))
    return trainer.train(training_batch_size=BATCH_SIZE, validation_fraction=0.01, max_num_epochs=epoch_count)
