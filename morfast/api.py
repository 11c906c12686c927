"""The public Python API.

Each function imports its implementation when it is called, so that reading a logger file does not wait several
seconds for the libraries of the estimators.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from morfast.structures import Fleet, Structure, TrainedModel

if TYPE_CHECKING:
    from morfast.sensing.posterior.derived import DerivedPosterior
    from morfast.sensing.posterior.fields import Posterior

type PathArgument = str | PathLike[str]
type Readings = xr.Dataset | xr.DataArray | pd.DataFrame

# Aliases are evaluated lazily, so `inspect.signature` works although these classes are not imported at run time.
type FieldPosterior = Posterior
type QuantityPosterior = DerivedPosterior


def read(path: PathArgument, timezone: str | None = None, **logger: Any) -> xr.Dataset:
    """Read a logger file.

    Args:
        path: The file, in any supported format.
        timezone: The time zone of timestamps without a UTC offset, such as "Europe/Berlin" or "+01:00". If None,
            such timestamps are returned as logged, with a warning.
        **logger: Any of the fleet file's `logger` settings, such as `date_order="dmy"`.

    Returns:
        One variable for each channel, on `time` in UTC. `attrs["notes"]` lists what was ignored or assumed.

    Raises:
        InputError: If the file cannot be read as logger data.
        SettingsError: If `timezone` or a setting is invalid.
    """
    from morfast.io.loggers.datasets import read_logger_file

    return read_logger_file(path, timezone, **logger)


def read_snapshots(path: PathArgument, encoding: str | None = None) -> xr.Dataset:
    """Read the FE results at `path` as snapshots: one variable for each field, on `(event, point)`.

    `encoding` is that of a text table which is neither UTF-8, UTF-16 nor cp1252.
    """
    from morfast.io import fe_results

    return fe_results.read_snapshots(path, encoding, allow_modes=True)


def simulate_readings(snapshots: xr.Dataset, sensors: PathArgument | pd.DataFrame) -> pd.DataFrame:
    """Compute what each gauge would read, without noise, in each event of the snapshots.

    Args:
        snapshots: One variable for each field, on `(event, point)`.
        sensors: A sensors table or its file. Check gauges are included.

    Returns:
        A row for each event and a column for each channel, in the order of the table. Each column is in its channel's
        unit, which `attrs["units"]` gives by channel.

    Raises:
        InputError: If an argument is invalid, or the sensors do not match the snapshots.
    """
    from morfast.instrumentation import sensors as sensor_tables
    from morfast.schemas.snapshots import validate_snapshots

    return sensor_tables.simulate_readings(validate_snapshots(snapshots), sensors)


def place(
    snapshots: xr.Dataset,
    candidates: PathArgument | pd.DataFrame | None,
    count: int,
    *,
    existing: PathArgument | pd.DataFrame | None = None,
    hotspots: PathArgument | pd.DataFrame | None = None,
    fields: Sequence[str] | None = None,
    forbidden: Iterable[Mapping[str, tuple[float | None, float | None]]] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Choose the gauges that remove the most posterior variance.

    Args:
        snapshots: One variable for each field, on `(event, point)`.
        candidates: A sensors table, or its file, of the possible gauges. None allows every field at every point.
        count: The number of channels to choose.
        existing: A sensors table of the gauges that are already installed.
        hotspots: A table of hot spots, whose error is then minimised instead of that of the fields.
        fields: The fields whose error is minimised. By default all of them.
        forbidden: Boxes in which no gauge may be placed, such as `{"x": (10, 12), "y": (None, 3)}`.
        encoding: The codec of the tables that are CSV files, or None to detect it.

    Returns:
        The chosen rows of `candidates`, best first. `attrs["error"]` lists the remaining error before the first
        channel and after each one, as a fraction of the standard deviation of the hot spots or fields.

    Raises:
        InputError: If a table or field name is invalid, or there are fewer than `count` candidates.
    """
    from morfast.services.placement import select_gauges

    return select_gauges(
        snapshots,
        candidates,
        count,
        existing=existing,
        hotspots=hotspots,
        fields=fields,
        forbidden=forbidden,
        encoding=encoding,
    )


def fit(
    snapshots: xr.Dataset,
    sensors: PathArgument | pd.DataFrame,
    method: str = "auto",
    seed: int = 0,
    *,
    steps: int | None = None,
    unloaded: xr.Dataset | None = None,
    progress: Callable[..., None] | None = None,
) -> TrainedModel:
    """Train a model that estimates the fields from the readings of the sensors.

    Args:
        snapshots: One variable for each field, on `(event, point)`. Nonlinear fields, such as von Mises stress, are
            left out of the model; see `derive`.
        sensors: A sensors table or its file. Check gauges are not used.
        method: "auto", "gaussian" or "paper".
        seed: The seed of all random draws in training.
        steps: The number of training steps. By default it follows the number of snapshots.
        unloaded: The fields under no load, if they are not zero.
        progress: Is called during training as `progress(finished_step_count, total_step_count)`.

    Returns:
        The trained model.

    Raises:
        InputError: If an argument is invalid, or the sensors do not match the snapshots.
    """
    from morfast.instrumentation.sensors import read_sensors
    from morfast.schemas.nonlinear_fields import reject_nonlinear_gauges
    from morfast.schemas.snapshots import validate_snapshots
    from morfast.store.model_serialisation import fit_model

    snapshots = validate_snapshots(snapshots)
    terms = read_sensors(sensors, snapshots)
    reject_nonlinear_gauges(terms, snapshots)
    return fit_model(
        snapshots, terms[~terms.check], method, seed=seed, steps=steps, unloaded=unloaded, progress=progress
    )


def derive(posterior: FieldPosterior, quantity: str, face: str = "", shear: str = "") -> QuantityPosterior:
    """Derive von Mises, a principal value or a magnitude from the joint samples of its components.

    Args:
        posterior: The posterior of the fields, with any selection of times and points.
        quantity: Its name, such as "von Mises", "S.Max. Principal" or "USUM".
        face: "top", "middle" or "bottom" for a face of a shell.
        shear: "tensor" or "engineering". A strain needs it, because a model does not record its source's convention.

    Returns:
        An object with the posterior's `mean`, `std`, `quantile`, `sample`, `paths`, `sel` and `isel`. Its results are
        DataArrays on `(time, point)`.

    Raises:
        InputError: If the quantity is unknown, or the posterior lacks its components.
    """
    from morfast.instrumentation.derived_quantities import derive_posterior

    return derive_posterior(posterior, quantity, face, shear)


def identify_modes(readings: Readings, max_frequency: float | None = None) -> xr.Dataset:
    """Identify the natural frequencies, damping ratios and mode shapes in a record of ambient vibration.

    Args:
        readings: As for `predict`, evenly sampled on datetimes or seconds, in any mix of units. Gaps are allowed.
        max_frequency: The highest frequency of interest in Hz. By default the Nyquist frequency.

    Returns:
        `frequency` in Hz, `damping_ratio`, `frequency_std` and `damping_ratio_std` on `mode`, in order of frequency.
        The complex `shape`, whose largest entry is 1, and `shape_std` are on `(mode, channel)`. `attrs` has
        `harmonic_frequencies` and `unused_channels`.

    Raises:
        InputError: If the readings have no times, are unevenly sampled, are too few, or are all constant.
    """
    from morfast.services import modes

    return modes.identify_modes(readings, max_frequency)


def load(path: PathArgument) -> TrainedModel:
    """Load the model that `Model.save` wrote to `path`. Loading runs no code from the file."""
    from morfast.store.model_serialisation import load_model

    return load_model(path)


def open_fleet(path: PathArgument) -> Fleet:
    """Open the structures of the fleet file at `path`, by name. Nothing is written to the store."""
    from morfast.context import select_structures
    from morfast.settings.loading import load_fleet

    return Fleet({context.name: Structure(context) for context in select_structures(load_fleet(path))})
