"""The lazy posterior of the fields, which decodes only the selected frames and points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.schemas.nonlinear_fields import describe_nonlinear_field, parse_nonlinear_name
from morfast.sensing.display import format_posterior_html, plot_posterior
from morfast.sensing.invariants import find_derived_terms
from morfast.sensing.posterior.decoding import PosteriorDecoder, PosteriorStatistic
from morfast.sensing.posterior.derived import DerivedPosterior, validate_levels
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.posterior.positions import AXIS_NAMES, select_positions
from morfast.sensing.posterior.random_streams import CoherentNormals, IndependentNormals
from morfast.sensing.reduction.field_index import FieldIndex
from morfast.sensing.reduction.pod import Basis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type LabelledResult = Any
"""An xarray Dataset, or a DataArray after `Posterior.combine`. A union would force every caller to narrow it."""

MEAN_STATISTIC = PosteriorStatistic(lambda posterior, outputs: posterior.compute_mean(outputs))
STD_STATISTIC = PosteriorStatistic(lambda posterior, outputs: posterior.compute_std(outputs), needs_offset=False)


class _SelectionError(InputError, KeyError):
    """An invalid selection. It is also a KeyError, which is what xarray raises."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of the fields in every frame, given its readings.

    Results are Datasets with a variable for each field on (time, point). After `combine` they are DataArrays on
    (time, channel). Their coordinate `gauges` counts the readings of each frame; where it is 0 the result is the prior.
    """

    field_index: FieldIndex = field(repr=False)
    basis: Basis = field(repr=False)
    decoder: PosteriorDecoder = field(repr=False)
    selection: xr.Dataset  # the selected coordinates, with their `frame_index` and `output_index`
    fields: list[str]  # the selected fields
    adaptation: xr.Dataset | None = field(default=None, repr=False)
    combination_matrix: sparse.csr_array | None = field(default=None, repr=False)  # (channel, entry), after `combine`
    # Selections share the latest operator with their parent, so that a loop over times builds it once.
    _operator_cache: dict[tuple[bytes, tuple[str, ...]], OutputOperator] = field(default_factory=dict, repr=False)

    def __getitem__(self, fields: str | Sequence[str]) -> Self:
        """Select one field or a list of fields. The other fields are then not decoded."""
        if self.combination_matrix is not None:
            raise _SelectionError("after `combine` there are no fields to select; use `sel(channel=...)`")
        names = [fields] if isinstance(fields, str) else list(dict.fromkeys(fields))
        if unknown_names := [name for name in names if name not in self.fields]:
            if parse_nonlinear_name(str(unknown_names[0]), self.fields):
                raise _SelectionError(describe_nonlinear_field(unknown_names[0]))
            raise _SelectionError(f"cannot select the field {unknown_names[0]!r} from {', '.join(self.fields)}")
        return replace(self, fields=names)

    def sel(self, indexers: dict[str, Any] | None = None, **labels: Any) -> Self:
        """Select times and points, or channels after `combine`, by label, like `xarray.Dataset.sel`.

        Args:
            indexers: The labels for each dimension.
            **labels: The same as keywords, such as `point=[3, 17]`. Numbers for `x`, `y` and `z` select the nearest
                point, sequences one point for each position, and slices the points within them.

        Raises:
            InputError: If a dimension or a label does not exist, or a position is off the structure or ambiguous. The
                error is also a KeyError.
        """
        labels = {**(indexers or {}), **labels}
        positions = {name: labels.pop(name) for name in AXIS_NAMES if name in labels}
        try:
            selection = select_positions(self.selection, positions) if positions else self.selection
        except (ValueError, TypeError) as error:
            raise _SelectionError(f"cannot select by position: {error}") from None
        return self._apply_selection(lambda: selection.sel(**labels))

    def isel(self, indexers: dict[str, Any] | None = None, **positions: Any) -> Self:
        """Select times and points, or channels after `combine`, by position, like `xarray.Dataset.isel`.

        Args:
            indexers: The positions for each dimension.
            **positions: The same as keywords, such as `time=slice(100)`.

        Raises:
            InputError: If a dimension or a position does not exist. The error is also a KeyError.
        """
        return self._apply_selection(lambda: self.selection.isel(indexers, **positions))

    def combine(self, terms: pd.DataFrame) -> Self | DerivedPosterior:
        """Return the posterior of functions of the fields.

        Args:
            terms: A table with the columns channel, field, point and weight. Each channel is the sum of its rows,
                unless the columns `function` and `component` make it a derived hot spot.
        """
        if isinstance(terms, pd.DataFrame) and find_derived_terms(terms).any():
            return DerivedPosterior.from_terms(self, terms)
        return self.combine_linear(terms)

    def combine_linear(self, terms: pd.DataFrame) -> Self:
        """Return the posterior of the sum of each channel's rows in `terms`, which are as for `combine`."""
        channels, matrix = self.field_index.build_observation_matrix(self.field_index.resolve_terms(terms))
        output_index = xr.DataArray(np.arange(len(channels)), coords={"channel": channels})
        selection = self.selection[["frame_index"]].assign(output_index=output_index)
        return replace(self, selection=selection, combination_matrix=matrix, _operator_cache={})

    def mean(self) -> LabelledResult:
        """Return the posterior mean."""
        return self._label_values(self._decode_statistic(MEAN_STATISTIC))

    def std(self) -> LabelledResult:
        """Return the posterior standard deviation."""
        return self._label_values(self._decode_std())

    def quantile(self, q: float | Sequence[float] | np.ndarray) -> LabelledResult:
        """Return the marginal quantiles.

        Args:
            q: One probability, or a sequence of them, which gives a leading dimension `quantile`.

        Raises:
            InputError: If a probability is not strictly between 0 and 1.
        """
        levels = validate_levels(q)
        result = self._label_values(self._decode_quantiles(levels), "quantile").assign_coords(quantile=levels)
        return result if np.ndim(q) else result.isel(quantile=0)

    def sample(self, count: int = 500, seed: int = 0) -> LabelledResult:
        """Draw samples that are joint over points and fields, and independent between frames.

        Args:
            count: The length of the leading dimension `sample`.
            seed: The seed. A frame's draws do not depend on which other frames and points are selected.
        """
        return self._draw_samples(IndependentNormals(count, seed))

    def paths(self, count: int = 50, seed: int = 0) -> LabelledResult:
        """Draw samples that are also continuous in time, as fatigue and the maximum over a period require.

        Args:
            count: The length of the leading dimension `sample`.
            seed: The seed. A frame's draws do not depend on which other frames and points are selected.
        """
        return self._draw_samples(CoherentNormals(count, seed))

    def plot(self, interval: float = 0.9) -> Figure:
        """Plot the first selected field: the series of up to six points, or else a map of the largest response.

        Args:
            interval: The probability of a series' interval.
        """
        posterior = self[self.fields[0]] if self.combination_matrix is None else self
        return plot_posterior(posterior, self.selection, interval)

    def _repr_html_(self) -> str:
        return format_posterior_html(self)

    def _draw_samples(self, normals: IndependentNormals) -> LabelledResult:
        if normals.sample_count < 1:
            raise InputError(f"count, the number of draws, must be at least 1, not {normals.sample_count}")
        if normals.seed < 0:
            raise InputError(f"seed must be at least 0, not {normals.seed}")
        return self._label_values(self._decode_samples(normals), "sample")

    def _decode_std(self) -> np.ndarray:
        return self._decode_statistic(STD_STATISTIC)

    def _decode_quantiles(self, levels: np.ndarray) -> np.ndarray:
        statistic = PosteriorStatistic(
            lambda posterior, outputs: posterior.compute_quantiles(outputs, levels), extra_shape=levels.shape
        )
        return self._decode_statistic(statistic)

    def _decode_samples(self, normals: IndependentNormals) -> np.ndarray:
        statistic = PosteriorStatistic(
            lambda posterior, outputs: posterior.draw_samples(outputs, normals),
            extra_shape=(normals.sample_count,),
            is_random=True,
        )
        return self._decode_statistic(statistic)

    def _apply_selection(self, select: Callable[[], xr.Dataset]) -> Self:
        try:
            return replace(self, selection=select())
        except (KeyError, IndexError, ValueError) as error:
            raise _SelectionError(f"cannot select from the dimensions {dict(self.selection.sizes)}: {error}") from None

    def _get_output_operator(self) -> OutputOperator:
        output_indices = self.selection["output_index"].values.ravel()
        key = (output_indices.tobytes(), tuple(self.fields))
        operator = self._operator_cache.get(key)
        if operator is not None:
            return operator
        if self.combination_matrix is None:
            field_indices = np.array([self.field_index.fields.index(name) for name in self.fields], int)
            operator = OutputOperator.from_points(self.basis, output_indices, field_indices)
        else:
            operator = OutputOperator.from_matrix(self.basis, self.combination_matrix[output_indices])
        self._operator_cache.clear()
        self._operator_cache[key] = operator
        return operator

    def _decode_statistic(self, statistic: PosteriorStatistic) -> np.ndarray:
        """Decode a statistic for the selection, shape (frame, *extra, variable × output)."""
        frame_indices = self.selection["frame_index"].values.ravel()
        return self.decoder.decode_statistic(statistic, frame_indices, self._get_output_operator())

    def _label_values(self, values: np.ndarray, *extra_dims: str) -> LabelledResult:
        """Label a decoded statistic with the selection's coordinates."""
        frame_index = self.selection["frame_index"]
        output_index = self.selection["output_index"]
        extra_shape = values.shape[1:-1]

        # The axes go from (frame, *extra, variable × output) to (variable, *extra, frame, output).
        variable_count = len(self.fields) if self.combination_matrix is None else 1
        values = values.reshape(*values.shape[:-1], variable_count, output_index.size)
        values = np.moveaxis(values, source=[-2, 0], destination=[0, -2])
        # A scalar selection has no dimension, so it drops out of the shape.
        dims = (*extra_dims, *frame_index.dims, *output_index.dims)
        shape = (*extra_shape, *frame_index.shape, *output_index.shape)
        if self.combination_matrix is not None:
            return xr.DataArray(values[0].reshape(shape), self.selection.coords, dims)
        attributes = {name: {"units": unit} for name, unit in self.field_index.units.items()}
        variables = {
            name: (dims, field_values.reshape(shape), attributes.get(name))
            for name, field_values in zip(self.fields, values, strict=True)
        }
        return xr.Dataset(variables, self.selection.coords)


def create_selection(field_index: FieldIndex, time: pd.Index, gauge_counts: np.ndarray) -> xr.Dataset:
    """Create the `Posterior.selection` that holds every frame and every point.

    Args:
        field_index: The model's points and their coordinates.
        time: The label of each frame.
        gauge_counts: The number of readings in each frame.
    """
    time_coordinates = xr.Coordinates({"time": ("time", time.to_numpy()), "gauges": ("time", gauge_counts)})
    point_coordinates = field_index.coordinates
    # Passing the existing indexes avoids rebuilding the index of the points in every call.
    coordinates = xr.Coordinates(
        {**point_coordinates.variables, **time_coordinates.variables},
        indexes={**point_coordinates.xindexes, **time_coordinates.xindexes},
    )
    indices = {
        "frame_index": ("time", np.arange(len(time))),
        "output_index": ("point", np.arange(len(field_index.points))),
    }
    return xr.Dataset(indices, coordinates)
