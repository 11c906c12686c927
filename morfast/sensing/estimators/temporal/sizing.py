"""The size of the temporal network and the length of its training, from the size of the source."""

from typing import NamedTuple

import numpy as np

from morfast.sensing.nn.local_experts import choose_expert_count
from morfast.sensing.nn.mlp import count_layers
from morfast.sensing.nn.temporal_experts import TemporalSize

MIN_FRAMES = 6000
MIN_STEPS = 250
"""A shorter training does not beat windowed least squares."""
PILOT_STEPS = 250
MAX_STEPS = 5000
FULL_FRAME_COUNT = 50_000
"""A source with at least this many training frames trains for `MAX_STEPS`."""
MAX_SINGLE_EXPERT_CHANNELS = 48
CHANNELS_PER_EXPERT = 10
MAX_EXPERTS = 24
TOTAL_EXPERT_STEPS = 125_000
"""Two cores have time for this product of steps and experts, if a step's other work counts as a few more experts."""
STEP_OVERHEAD_EXPERTS = 6
MIN_FINE_TUNING_STEPS = 600
FINE_TUNING_DILATIONS = (1, 2, 4, 2)
TOTAL_WEIGHT_DECAY = 150
"""The weight decay times the number of steps."""
MAX_WEIGHT_DECAY = 0.1


class TrainingPlan(NamedTuple):
    """The hyperparameters of one training."""

    steps: int
    expert_count: int
    size: TemporalSize
    excerpt_count: int  # in the batch of each thread
    excerpt_length: int
    decimation: int  # the loss is evaluated in every such frame
    learning_rate: float

    @property
    def weight_decay(self) -> float:
        """The decoupled weight decay."""
        return min(TOTAL_WEIGHT_DECAY / self.steps, MAX_WEIGHT_DECAY)


class TrainingSchedule(NamedTuple):
    """The trainings of one fit."""

    steps: int  # of the full training, or 0 for none
    is_fine_tuning: bool  # whether it starts from the frame-wise network

    @property
    def has_pilot(self) -> bool:
        """Whether a short training decides if the full one is worthwhile. A frame-wise network has shown that."""
        return self.steps > 2 * PILOT_STEPS and not self.is_fine_tuning

    @property
    def total_steps(self) -> int:
        """The steps of all trainings."""
        return self.steps + PILOT_STEPS * self.has_pilot


def schedule_training(
    frame_count: int, channel_count: int, max_steps: int | None, frame_wise_steps: int
) -> TrainingSchedule:
    """Choose the length and the starting point of the training.

    With many channels the frame-wise network takes most of the time, so the temporal one continues from it.

    Args:
        frame_count: The number of frames in the source's records.
        channel_count: The number of channels.
        max_steps: The largest number of steps, or None to keep the whole fit to about ten minutes on two cores.
        frame_wise_steps: The length of the frame-wise network's training, or 0 if the estimator is linear.
    """
    is_fine_tuning = channel_count > MAX_SINGLE_EXPERT_CHANNELS and frame_wise_steps > 0
    if is_fine_tuning and max_steps is None:
        max_steps = _count_remaining_steps(channel_count, frame_wise_steps)
    return TrainingSchedule(choose_step_count(frame_count, max_steps), is_fine_tuning)


def _count_remaining_steps(channel_count: int, frame_wise_steps: int) -> int:
    """Return the steps that remain of ten minutes on two cores, after the whole training of the frame-wise network."""
    total_steps = TOTAL_EXPERT_STEPS // (choose_expert_count(channel_count) + STEP_OVERHEAD_EXPERTS)
    return max(total_steps - frame_wise_steps, MIN_FINE_TUNING_STEPS)


def choose_step_count(frame_count: int, max_steps: int | None) -> int:
    """Return the length of the full training on `frame_count` frames, within `max_steps`, or 0 if it is too short."""
    steps = min(round(MAX_STEPS * min(frame_count / FULL_FRAME_COUNT, 1)), max_steps or MAX_STEPS)
    return steps if frame_count >= MIN_FRAMES and steps >= MIN_STEPS else 0


def plan_training(channel_count: int, steps: int) -> TrainingPlan:
    """Choose the network that learns most in `steps` steps.

    Few gauges are far apart, so one expert follows a load from one to the next over a long window. Many gauges need
    local experts, as frame by frame, and a shorter window.
    """
    is_short = steps <= 2 * PILOT_STEPS
    if channel_count <= MAX_SINGLE_EXPERT_CHANNELS:
        if is_short:
            size = TemporalSize(64, 32, 64, 0, dilations=(1, 2, 4, 8, 16, 4))
            return TrainingPlan(steps, 1, size, excerpt_count=8, excerpt_length=96, decimation=4, learning_rate=1.2e-2)
        size = TemporalSize(80, 40, 80, 0, dilations=(1, 2, 4, 8, 16, 4, 8), delay_line_count=6)
        return TrainingPlan(steps, 1, size, excerpt_count=6, excerpt_length=160, decimation=4, learning_rate=8e-3)
    expert_count = min(channel_count // CHANNELS_PER_EXPERT, MAX_EXPERTS)
    width = 32 if is_short else 56
    size = TemporalSize(width, width // 4, 0, width // 2, dilations=(1, 2, 4, 2))
    return TrainingPlan(
        steps, expert_count, size, excerpt_count=16, excerpt_length=32, decimation=2, learning_rate=1e-2
    )


def plan_fine_tuning(frame_wise_weights: dict[str, np.ndarray], steps: int) -> TrainingPlan:
    """Plan `steps` steps that add taps to the local experts in `frame_wise_weights`."""
    expert_count, output_width, width = frame_wise_weights["expert_output"].shape
    dilations = FINE_TUNING_DILATIONS[-count_layers(frame_wise_weights, "residual") :]
    size = TemporalSize(width, width // 4, 0, output_width, dilations)
    return TrainingPlan(
        steps, expert_count, size, excerpt_count=16, excerpt_length=32, decimation=2, learning_rate=5e-3
    )
