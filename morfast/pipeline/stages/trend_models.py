"""Fits and stores the environmental models of the trends stage."""

from collections.abc import Callable

import numpy as np

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.trend_channels import ChannelRoles
from morfast.queries.trend_observations import ObservationReader, Observations
from morfast.queries.trend_windows import ModelInputs
from morfast.settings.trends import resolve_patterns
from morfast.store.series_metadata import SeriesName
from morfast.store.trend_serialisation import MODEL_SERIES_NAME, StoredTrendModel, deserialise_model, serialise_model
from morfast.trends.environment import LOOK_BACK_NS
from morfast.trends.fitting import fit_trend_model
from morfast.trends.references import correct_observations, exclude_other_zeros

SAMPLED_WINDOW_COUNT = 4
"""The number of conditioned windows of a reference from which the response to traffic is measured."""


class TrendModelProvider:
    """Returns each model from memory or from the store, and fits it if its inputs have changed.

    Args:
        context: The structure.
        reader: The reader of its observations.
        roles: The roles of its channels.
        load_observations: Loads the observations of a period, in the given units where they name a channel.
    """

    def __init__(
        self,
        context: StructureContext,
        reader: ObservationReader,
        roles: ChannelRoles,
        load_observations: Callable[[Period, dict[str, str]], Observations],
    ) -> None:
        self._context = context
        self._reader = reader
        self._roles = roles
        self._load_observations = load_observations
        self._series = context.store.get_series(MODEL_SERIES_NAME)
        self._latest: dict[str, StoredTrendModel] = {}

    def get_model(self, fingerprint: str, plan_model: Callable[[], ModelInputs]) -> StoredTrendModel:
        """Return a model.

        Args:
            fingerprint: The fingerprint of its inputs.
            plan_model: Returns those inputs. It indexes the whole reference period, so it is called only for a fit.
        """
        if fingerprint not in self._latest:
            self._latest = {fingerprint: self._load_or_fit_model(fingerprint, plan_model)}
        return self._latest[fingerprint]

    def _load_or_fit_model(self, fingerprint: str, plan_model: Callable[[], ModelInputs]) -> StoredTrendModel:
        window_inputs = {"reference": fingerprint}
        for window in self._series.list_windows():
            if window.inputs == window_inputs:
                return deserialise_model(self._series.load_window(window))
        inputs = plan_model()
        stored = self._fit_model(inputs)
        self._series.publish_window(inputs.plan.scope, serialise_model(stored), window_inputs)
        return stored

    def _fit_model(self, inputs: ModelInputs) -> StoredTrendModel:
        reference = inputs.plan.reference
        settings = self._context.settings
        observations = self._load_observations(reference.add_margins(before_ns=LOOK_BACK_NS), {})
        units = observations.units
        channels = sorted(self._roles.select_structural(units))
        exclusions = inputs.exclusions
        if settings.list_reference_periods():
            exclusions = exclude_other_zeros(reference, self._roles.list_zero_times_ns(channels))
        responses = observations.slice_period(reference).table[channels]
        model = fit_trend_model(
            responses=correct_observations(responses, inputs.offsets, exclusions),
            environment=observations.table[sorted(self._roles.select_environment(units))],
            thermometers=self._roles.get_thermometers(units),
            min_changes=self._measure_traffic(reference, units)
            | resolve_patterns(settings.trends.min_change, channels),
        )
        return StoredTrendModel(model, units)

    def _measure_traffic(self, reference: Period, units: dict[str, str]) -> dict[str, float]:
        """Return each fast gauge's root mean square response, by which heavier traffic can shift its baseline."""
        series = self._context.store.get_series(SeriesName.CONDITIONED)
        windows = series.list_windows(reference)
        indices = np.linspace(0, len(windows) - 1, min(len(windows), SAMPLED_WINDOW_COUNT)).astype(int)
        levels: dict[str, float] = {}
        for window in (windows[index] for index in indices):
            if channels := self._reader.list_fast_channels(window.period):
                frames = series.load_window(window)
                frames["response"] = frames["response"].where(frames["flags"] == 0)
                responses = Observations.concatenate([Observations.from_dataset(frames, "response")], units)
                table = responses.slice_period(reference).table
                for channel, level in ((table**2).mean().dropna() ** 0.5).items():
                    if channel in channels:
                        levels[channel] = max(levels.get(channel, 0.0), float(level))
        return levels
