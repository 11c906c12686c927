"""Sample paths of the hot spots under transient and sustained load, on which limits and fatigue are evaluated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from morfast.sensing.invariants import Derivation, find_derived_terms

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior


@dataclass(frozen=True)
class PathSampler:
    """The components of some hot spots, which are either all linear or all derived.

    Attributes:
        derivation: The hot spots as functions of the components.
        is_derived: Whether those functions are nonlinear.
        transient: The posterior of the components without the sustained load.
        loaded: Their posterior with it, or None if there is no such load.
    """

    derivation: Derivation
    is_derived: bool
    transient: Posterior
    loaded: Posterior | None

    def sample_paths(self, frames: slice, path_count: int) -> dict[str, np.ndarray]:
        """Return `path_count` paths of each hot spot in `frames`, shape (path, time), by name."""
        transient = self.transient.isel(time=frames)
        paths = transient.paths(path_count).transpose("sample", "time", "channel").values
        if self.loaded is not None:
            # The error of a load that stands still is constant. Drawn anew every few seconds, as that of traffic is,
            # it would add fatigue cycles, and in hours it would reach far into its tails.
            loaded = self.loaded.isel(time=frames)
            loaded_mean = loaded.mean().values
            shift = loaded_mean - transient.mean().values
            added_std = np.sqrt(np.maximum(loaded.std().values ** 2 - transient.std().values ** 2, 0))
            normals = ndtri((np.arange(path_count, dtype=np.float32) + 0.5) / path_count)[:, None, None]
            if self.is_derived:
                paths = self.derivation.evaluate_channels(paths + shift)
                paths += normals * self.derivation.bound_errors(loaded_mean, added_std)
            else:
                paths += shift + normals * added_std
        elif self.is_derived:
            paths = self.derivation.evaluate_channels(paths)
        return dict(zip(self.derivation.channels, np.ascontiguousarray(np.moveaxis(paths, -1, 0)), strict=True))


def create_path_samplers(terms: pd.DataFrame, transient: Posterior, loaded: Posterior | None) -> list[PathSampler]:
    """Create a sampler for the linear hot spots and one for the derived ones, where there are any.

    Args:
        terms: The terms of the hot spots.
        transient: The posterior of the fields without the sustained load.
        loaded: Their posterior with it, or None if there is no such load.
    """
    samplers = []
    for is_derived, group in terms.groupby(find_derived_terms(terms)):
        derivation = Derivation.from_terms(group)
        components = derivation.component_terms
        loaded_components = None if loaded is None else loaded.combine_linear(components)
        samplers.append(PathSampler(derivation, is_derived, transient.combine_linear(components), loaded_components))
    return samplers
