"""Cases on the span that has accelerometers and no model."""

import numpy as np

from benchmarks.verdicts.case import Case
from benchmarks.verdicts.vibration_site import VibrationSite

STIFFNESS_FACTOR = 0.9


def simulate_uniform_stiffness_loss(site: VibrationSite) -> Case:
    """The whole span loses 10% of its stiffness, so its frequencies fall by 5.1% and its shapes stay."""
    site.frequencies_hz[site.is_after_onset] *= np.sqrt(STIFFNESS_FACTOR)
    return site.create_case()


def simulate_stronger_excitation(site: VibrationSite) -> Case:
    """The loads grow by 11-100%. A strain gauge cannot tell the least of these from a uniform loss of stiffness."""
    site.excitation[site.is_after_onset] *= site.rng.uniform(1 / STIFFNESS_FACTOR, 2)
    return site.create_case()
