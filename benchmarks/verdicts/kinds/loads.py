"""Cases in which the loads change."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.verdicts.case import Case
from benchmarks.verdicts.fast_site import LEVEL_SECONDS, FastSite
from benchmarks.verdicts.structures.interface import LoadHistory, LoadLevel
from benchmarks.verdicts.structures.viaduct import Viaduct
from benchmarks.verdicts.weather import Climate, simulate_correlated_noise, simulate_weather

OVERLOAD_UTILISATIONS = (1.25, 1.6)
EVENT_SECONDS = 30

type EventSimulator = Callable[[np.ndarray, np.random.Generator], LoadHistory]


def add_overload(site: FastSite, simulate_event: EventSimulator | None = None) -> None:
    """Add one event at the onset that takes a hot spot to 1.25-1.6 times its limit."""
    rows = site.select_interval(EVENT_SECONDS / 60)
    simulate_event = simulate_event or site.structure.simulate_single_event
    event = simulate_event(site.seconds[rows] - site.onset_seconds, site.rng) @ site.influence
    site.strains[rows] += _scale_to_overload(site, event, rows) * event


def simulate_overload(site: FastSite) -> Case:
    """An abnormal vehicle or a gust passes the limit."""
    add_overload(site)
    return site.create_case()


def simulate_single_span_overload(site: FastSite) -> Case:
    """A load of three seconds passes the limit on one span of three."""
    assert isinstance(site.structure, Viaduct)
    add_overload(site, site.structure.simulate_single_span_event)
    return site.create_case()


def simulate_saturating_overload(site: FastSite) -> Case:
    """An overload saturates the logger, whose range ends at half of the limit."""
    add_overload(site)
    readings = site.measure_readings()
    centres = site.instrumentation.compute_baselines(site.weather, site.seconds).mean(axis=0)
    bounds = np.round([centres - site.limit_microstrain / 2, centres + site.limit_microstrain / 2], 1)
    readings[site.channels] = np.clip(readings[site.channels].to_numpy(), *bounds)
    return site.create_case(readings)


def simulate_short_fatigue_life(site: FastSite) -> Case:
    """Ordinary loads act on details of category 36 that have used 90% of their life."""
    site.tables["hotspots"] = site.tables["hotspots"].assign(detail=36, prior_damage=0.9)
    return site.create_case()


def simulate_standing_load(site: FastSite) -> Case:
    """A load that passes the limit stands for 45-65 minutes."""
    _add_sustained_overload(site, _create_envelope(site, 0.2, site.rng.uniform(45, 65)))
    return site.create_case()


def simulate_permanent_overload(site: FastSite) -> Case:
    """A load that passes the limit arrives and stays."""
    _add_sustained_overload(site, site.is_after_onset.astype(float))
    return site.create_case()


def simulate_long_congestion(site: FastSite) -> Case:
    """Congestion, or a storm, builds over 15 minutes, passes the limit, and lasts for over an hour."""
    _add_sustained_overload(site, _create_congestion_envelope(site))
    return site.create_case()


def simulate_moderate_congestion(site: FastSite) -> Case:
    """Congestion of over an hour adds 20-30% of the limit."""
    pattern = site.structure.sample_static_load(site.rng) @ site.influence
    peak = site.rng.uniform(0.2, 0.3) * site.limit_microstrain
    site.strains += np.outer(_create_congestion_envelope(site), peak * pattern / site.compute_peak(pattern))
    return site.create_case()


def simulate_heavy_loads(site: FastSite) -> Case:
    """Twice as many vehicles, mostly lorries and 25% heavier, or 25% more wind pressure."""
    return _change_load_level(site, LoadLevel(count_factor=2, force_factor=1.25, lorry_fraction=0.8))


def simulate_light_loads(site: FastSite) -> Case:
    """Half as many vehicles, mostly cars and 15% lighter, or 15% less wind pressure."""
    return _change_load_level(site, LoadLevel(count_factor=0.5, force_factor=0.85, lorry_fraction=0.2))


def simulate_quiet_night(site: FastSite) -> Case:
    """A twentieth of the vehicles."""
    return _change_load_level(site, LoadLevel(count_factor=0.05, lorry_fraction=0.3))


def simulate_calm(site: FastSite) -> Case:
    """The wind falls to a third of its speed."""
    return _change_load_level(site, LoadLevel(force_factor=1 / 9))


def simulate_festival(site: FastSite) -> Case:
    """The road closes for an hour, in which a crowd of up to 15% of the limit moves about the deck."""
    is_closed = site.select_interval(60)
    # The closure starts and ends while the deck is empty.
    empty_rows = np.flatnonzero(~site.strains.any(axis=1))
    first_row, last_row = empty_rows[np.searchsorted(empty_rows, np.flatnonzero(is_closed)[[0, -1]])]
    site.strains[first_row:last_row] = 0
    patterns = np.array([block.sum(axis=0) for block in np.array_split(site.influence, 6)])
    densities = np.exp(0.3 * simulate_correlated_noise((len(site.seconds), 6), 300 * site.sample_rate_hz, site.rng))
    crowd = _create_envelope(site, 10, 60)[:, None] * (densities @ patterns)
    site.strains += 0.15 * site.limit_microstrain * crowd / site.compute_peak(crowd)
    return site.create_case()


def simulate_sun_and_cloud(site: FastSite) -> Case:
    """Clouds pass every few minutes around a summer noon."""
    climate = Climate(start_day=180 + site.rng.uniform(9, 11) / 24, cloud_seconds=600)
    site.weather = simulate_weather(climate, site.seconds[-1], site.rng)
    return site.create_case()


def simulate_low_sample_rate(site: FastSite) -> Case:
    """Lorries cross a span in under 1.5 s and excite a 3.5 Hz mode, and the logger samples at 1 Hz with no filter."""
    site = replace(site, sample_rate_hz=1.0)
    static_strains = site.simulate_loads([LoadLevel(speed_m_per_s=24)] * site.level_count) @ site.influence
    site.strains = static_strains * (1 + 0.15 * np.sin(2 * np.pi * 3.53 * site.seconds))[:, None]
    return site.create_case()


def _change_load_level(site: FastSite, level: LoadLevel) -> Case:
    ordinary_count = int(site.onset_seconds // LEVEL_SECONDS)
    levels = [LoadLevel()] * ordinary_count + [level] * (site.level_count - ordinary_count)
    site.strains = site.simulate_loads(levels) @ site.influence
    # A harmless case must stay well within the limit, whatever its random peak.
    site.update_limit(0.7)
    return site.create_case()


def _create_envelope(site: FastSite, ramp_minutes: float, duration_minutes: float) -> np.ndarray:
    minutes = (site.seconds - site.onset_seconds) / 60
    return np.interp(minutes, [0, ramp_minutes, duration_minutes - ramp_minutes, duration_minutes], [0, 1, 1, 0])


def _create_congestion_envelope(site: FastSite) -> np.ndarray:
    fluctuation = simulate_correlated_noise(site.seconds.shape, 120 * site.sample_rate_hz, site.rng)
    return _create_envelope(site, 15, 75) * (1 + 0.05 * fluctuation)


def _add_sustained_overload(site: FastSite, envelope: np.ndarray) -> None:
    strains = np.outer(envelope, site.structure.sample_static_load(site.rng) @ site.influence)
    rows = envelope > 0
    site.strains += _scale_to_overload(site, strains[rows], rows) * strains


def _scale_to_overload(site: FastSite, added_strains: np.ndarray, rows: np.ndarray) -> float:
    """Return the factor on `added_strains` at which their sum with `site.strains[rows]` is an overload."""
    peak = site.rng.uniform(*OVERLOAD_UTILISATIONS) * site.limit_microstrain
    added = added_strains[:, len(site.channels) :]
    existing = site.strains[rows, len(site.channels) :]
    return 1 / (np.abs(added) / (peak - np.sign(added) * existing)).max()
