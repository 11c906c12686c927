"""The public classes that `morfast.open_fleet` returns. Each method imports its implementation when it is called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from morfast.store.series_metadata import SeriesName

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from morfast.assessment.findings import Findings
    from morfast.context import StructureContext
    from morfast.sensing.posterior.fields import Posterior
    from morfast.store.model_serialisation import Model

# Aliases are evaluated lazily, so `inspect.signature` works although these classes are not imported at run time.
type TrainedModel = Model
type FieldPosterior = Posterior
type StructureFindings = Findings
type MatplotlibFigure = Figure


class Structure:
    """Read-only access to what the store holds of one structure.

    Every method takes the same two arguments, `start` and `end`. The period includes `start` and excludes `end`, and
    None leaves that end open. Each is ISO 8601 text, a date or a datetime. A time without a UTC offset is in the
    structure's time zone, except that a NumPy datetime is in UTC. A period with no data has the usual variables, with
    no rows.
    """

    def __init__(self, context: StructureContext) -> None:
        self._context = context

    @property
    def name(self) -> str:
        """The structure's name in the fleet file."""
        return self._context.name

    @property
    def model(self) -> TrainedModel:
        """The current version of the structure's model."""
        from morfast.queries.models import get_current_model

        return get_current_model(self._context).model

    def readings(self, start: object = None, end: object = None) -> xr.Dataset:
        """Open the readings as logged, lazily.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            One variable for each channel, on `time`.
        """
        from morfast.queries.empty_periods import open_readings_or_empty

        return open_readings_or_empty(self._context, self._context.parse_period(start, end))

    def conditioned(self, start: object = None, end: object = None) -> xr.Dataset:
        """Open the conditioned readings, lazily.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            `response`, which is the change from the unloaded baseline, and quality `flags`, on `(time, channel)`.
        """
        return self._open_series(SeriesName.CONDITIONED, start, end)

    def baseline(self, start: object = None, end: object = None) -> xr.Dataset:
        """Open the baseline that conditioning removed, lazily.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            The baseline and the availability of each channel, by minute.
        """
        return self._open_series(SeriesName.BASELINE, start, end)

    def regimes(self, start: object = None, end: object = None) -> xr.Dataset:
        """Open the operating regimes, lazily.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            The most probable `regime`, each state's `probability`, and AST's `scale` and `gate`, by minute.
        """
        return self._open_series(SeriesName.REGIMES, start, end)

    def estimates(self, start: object = None, end: object = None) -> xr.Dataset:
        """Open the estimates at the hot spots, lazily.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            `mean`, `std`, `lower` and `upper` on `(time, hotspot)`, and `gauges`, each frame's number of readings.
            `sustained` is the part of `mean` that is due to sustained load.
        """
        from morfast.queries.sustained_load import open_estimates

        return open_estimates(self._context, self._context.parse_period(start, end))

    def posterior(self, start: object = None, end: object = None) -> FieldPosterior:
        """Load the posterior of the whole field.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            A posterior that holds the period's readings in memory, and decodes fields on demand.

        Raises:
            InputError: If there is no model, or the period has readings but no estimates, or estimates from several
                models.
        """
        from morfast.queries.posterior import load_posterior_or_empty

        return load_posterior_or_empty(self._context, self._context.parse_period(start, end))

    def findings(self, start: object = None, end: object = None) -> StructureFindings:
        """Compute what the report states about a period.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            The status, health, coverage, peaks, limits and fatigue.
        """
        from morfast.queries.findings import compute_findings

        return compute_findings(self._context, self._context.parse_period(start, end))

    def alarms(self, start: object = None, end: object = None) -> pd.DataFrame:
        """List the alarm episodes that overlap a period, in the order in which they were raised.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            A row for each episode: `id`, `kind`, `status`, `subject`, and the times `onset`, `raised`, `cleared` and
            `acknowledged`, which are aware UTC datetimes or NaT. Then `acknowledged_by`, `note`, `withdrawn`, `cause`,
            `text`, `magnitude`, `certainty` and `evidence`.
        """
        from morfast.queries.alarm_table import load_alarm_table

        return load_alarm_table(self._context, self._context.parse_period(start, end))

    def trends(self, start: object = None, end: object = None) -> xr.Dataset:
        """Load the slow response of every channel, and what the environment explains of it.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            `observed`, `expected`, and `lower` and `upper` at the structure's `interval`, on `(time, channel)`.
        """
        from morfast.queries.trends import load_trends

        return load_trends(self._context, self._context.parse_period(start, end))

    def modes(self, start: object = None, end: object = None) -> xr.Dataset:
        """Load the tracked modes, with a row at the centre of each window of readings.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            `frequency` in Hz, `damping_ratio`, `frequency_std`, `damping_ratio_std` and `mac` on `(time, mode)`, which
            are NaN where a window did not identify a mode. Each mode has a `reference_frequency` and a `shape` on
            `(mode, channel)`. With a `modes` source it also has a `computed_mode`, numbered from 1, a
            `computed_frequency`, a `frequency_difference` relative to that, and a `computed_mac`.
        """
        from morfast.queries.paired_modes import load_paired_modes

        return load_paired_modes(self._context, self._context.parse_period(start, end))

    def vibration(self, start: object = None, end: object = None) -> xr.Dataset:
        """Load the vibration levels of the channels that modes are identified from.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.

        Returns:
            `rms` and `peak` on `(time, channel)`, with each channel's `units`, `rms_limit` and `peak_limit`.
        """
        from morfast.queries.modes import load_vibration_levels

        return load_vibration_levels(self._context, self._context.parse_period(start, end))

    def plot(self, start: object = None, end: object = None, names: Sequence[str] | None = None) -> MatplotlibFigure:
        """Plot the hot spots with their intervals, or the channels' trends if there are no estimates.

        Args:
            start: The inclusive start of the period.
            end: The exclusive end of the period.
            names: The hot spots or channels. By default the first six.
        """
        from morfast.services.display import plot_structure

        names = [names] if isinstance(names, str) else names
        return plot_structure(self._context, self._context.parse_period(start, end), names)

    def _open_series(self, series_name: SeriesName, start: object, end: object) -> xr.Dataset:
        from morfast.queries.empty_periods import open_series_or_empty

        return open_series_or_empty(self._context, series_name, self._context.parse_period(start, end))

    def __repr__(self) -> str:
        return f"<morfast structure {self.name!r}>"

    def _repr_html_(self) -> str:
        from morfast.services.display import format_structure_html

        return format_structure_html(self._context)


class Fleet(dict[str, Structure]):
    """The structures of a fleet, by name."""

    def plot(self, start: object = None, end: object = None) -> MatplotlibFigure:
        """Plot the first hot spot or channel of up to six structures, from `start` to `end`."""
        from morfast.services.display import plot_fleet

        return plot_fleet([structure._context for structure in self.values()], start, end)

    def _repr_html_(self) -> str:
        from morfast.services.display import format_fleet_html

        return format_fleet_html([structure._context for structure in self.values()])

    def __missing__(self, name: str) -> Structure:
        raise KeyError(f"no structure {name!r}; there are {', '.join(self)}")
