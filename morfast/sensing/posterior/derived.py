"""The posterior of nonlinear functions of the fields, such as von Mises stress, from joint samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.sensing.display import format_posterior_html, plot_posterior
from morfast.sensing.invariants import FUNCTIONS, Derivation, find_derived_terms

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from morfast.sensing.posterior.fields import LabelledResult, Posterior

SAMPLE_COUNT = 200
"""The mean, the standard deviation and the quantiles come from this many samples of each frame."""
MAX_CHUNK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class DerivedPosterior:
    """The distribution of a nonlinear function of a posterior. Its methods are those of `Posterior`.

    Results are DataArrays on (time, point), or on (time, channel) after `Posterior.combine`.

    Attributes:
        components: The posterior of the function's arguments.
        evaluate: Computes the function from a result of `components`.
        linear: The posterior of any linear channels that were combined together with the derived ones.
        channels: The order of all channels, if there is a `linear` part.
    """

    components: Posterior
    evaluate: Callable[[LabelledResult], xr.DataArray] = field(repr=False)
    linear: Posterior | None = None
    channels: Sequence[str] = ()
    _moments: dict[str, xr.DataArray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_terms(cls, posterior: Posterior, terms: pd.DataFrame) -> Self:
        """Combine the fields of `posterior` by `terms` that have the columns `function` and `component`."""
        is_derived = find_derived_terms(terms)
        derivation = Derivation.from_terms(terms[is_derived])

        def evaluate(values: xr.DataArray) -> xr.DataArray:
            coords = {**values.drop_vars("channel").coords, "channel": derivation.channels}
            return xr.DataArray(derivation.evaluate_channels(values.values), coords, values.dims)

        linear = None if is_derived.all() else posterior.combine_linear(terms[~is_derived])
        return cls(posterior.combine_linear(derivation.component_terms), evaluate, linear, terms.channel.unique())

    @classmethod
    def from_fields(cls, posterior: Posterior, function: str, components: dict[str, tuple[str, float]]) -> Self:
        """Derive one function at every selected point.

        Args:
            posterior: The posterior of the fields.
            function: A key of `FUNCTIONS`.
            components: The field and its weight, by component.
        """
        fields = [name for name, _ in components.values()]
        unit = posterior.field_index.units.get(fields[0])

        def evaluate(values: xr.Dataset) -> xr.DataArray:
            arrays = {component: weight * values[name].values for component, (name, weight) in components.items()}
            attributes = {"units": unit} if unit else {}
            return xr.DataArray(FUNCTIONS[function](arrays), values.coords, values[fields[0]].dims, attrs=attributes)

        return cls(posterior[fields], evaluate)

    def sel(self, indexers: dict[str, Any] | None = None, **labels: Any) -> Self:
        """Select times and points by label or position, with the arguments of `Posterior.sel`."""
        return self._select(lambda posterior: posterior.sel(indexers, **labels))

    def isel(self, indexers: dict[str, Any] | None = None, **positions: Any) -> Self:
        """Select times and points by position, with the arguments of `Posterior.isel`."""
        return self._select(lambda posterior: posterior.isel(indexers, **positions))

    def mean(self) -> xr.DataArray:
        """Return the posterior mean."""
        return self._add_linear_channels(self._get_moment("mean"), lambda linear: linear.mean())

    def std(self) -> xr.DataArray:
        """Return the posterior standard deviation."""
        return self._add_linear_channels(self._get_moment("std"), lambda linear: linear.std())

    def quantile(self, q: float | Sequence[float] | np.ndarray) -> xr.DataArray:
        """Return the marginal quantiles at `q`, which is one probability or a sequence of them."""
        levels = validate_levels(q)
        statistics = self._summarise_samples(self.components, levels)
        self._moments.update(mean=statistics["mean"], std=statistics["std"])
        quantiles = statistics["quantiles"] if np.ndim(q) else statistics["quantiles"].isel(quantile=0)
        return self._add_linear_channels(quantiles.rename(None), lambda linear: linear.quantile(q))

    def sample(self, count: int = 500, seed: int = 0) -> xr.DataArray:
        """Evaluate the function on the draws of `Posterior.sample`, with its `count` and `seed`."""
        values = self.evaluate(self.components.sample(count, seed))
        return self._add_linear_channels(values, lambda linear: linear.sample(count, seed))

    def paths(self, count: int = 50, seed: int = 0) -> xr.DataArray:
        """Evaluate the function on the draws of `Posterior.paths`, with its `count` and `seed`."""
        values = self.evaluate(self.components.paths(count, seed))
        return self._add_linear_channels(values, lambda linear: linear.paths(count, seed))

    def plot(self, interval: float = 0.9) -> Figure:
        """Plot series with an interval of probability `interval`, or a map, as `Posterior.plot` does."""
        return plot_posterior(self, self.components.selection, interval)

    def _repr_html_(self) -> str:
        return format_posterior_html(self.components, "morfast posterior of a quantity that is derived from")

    def _select(self, select: Callable[[Posterior], Posterior]) -> Self:
        components = select(self.components)
        if components.selection.sizes.get("channel") != self.components.selection.sizes.get("channel"):
            raise InputError("derived channels cannot be selected; combine only the terms that are needed")
        return replace(self, components=components, linear=self.linear and select(self.linear))

    def _get_moment(self, name: str) -> xr.DataArray:
        if not self._moments:
            self.quantile(0.5)
        return self._moments[name].rename(None)

    def _add_linear_channels(self, values: xr.DataArray, compute: Callable[[Posterior], xr.DataArray]) -> xr.DataArray:
        if self.linear is None:
            return values
        joined = xr.concat([compute(self.linear), values], "channel", coords="minimal", compat="override")
        return joined.sel(channel=list(self.channels))

    def _summarise_samples(self, components: Posterior, levels: np.ndarray) -> xr.Dataset:
        """Compute `mean`, `std` and `quantiles`, and halve the selection until its samples fit in a chunk."""
        sizes = components.selection.sizes
        field_count = 1 if "channel" in sizes else len(components.fields)
        dim = next((dim for dim in ("time", "point") if sizes.get(dim, 1) > 1), None)
        if dim and SAMPLE_COUNT * field_count * prod(sizes.values()) > MAX_CHUNK_VALUES:
            halves = (slice(sizes[dim] // 2), slice(sizes[dim] // 2, None))
            parts = [self._summarise_samples(components.isel({dim: half}), levels) for half in halves]
            return xr.concat(parts, dim, data_vars="all", coords="minimal", compat="override")

        # Paths keep the sampling error smooth in time. Giving each component its exact mean and standard deviation
        # removes most of that error.
        paths = components.paths(SAMPLE_COUNT)
        deviations = paths - paths.mean("sample", skipna=False)
        sample_std = (deviations**2).mean("sample", skipna=False) ** 0.5
        deviations *= (components.std() / sample_std.where(sample_std > 0)).fillna(0)
        samples = self.evaluate(deviations + components.mean())
        mean = samples.mean("sample", skipna=False, keep_attrs=True)
        # The default method would narrow a 95% interval of 200 samples to 94%.
        quantiles = samples.quantile(levels, "sample", method="weibull", skipna=False, keep_attrs=True)
        std = samples.std("sample", skipna=False, keep_attrs=True)
        return xr.Dataset({"mean": mean, "std": std, "quantiles": quantiles})


def validate_levels(q: float | Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the probabilities `q` as a vector, or raise an InputError if one is not strictly between 0 and 1."""
    levels = np.atleast_1d(np.asarray(q, float))
    if levels.ndim > 1 or not ((levels > 0) & (levels < 1)).all():
        raise InputError(f"quantiles must lie between 0 and 1, such as q=[0.05, 0.95], not q={q}")
    return levels
