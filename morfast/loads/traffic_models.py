"""The road or rail traffic that a fleet file selects, and the frame rate at which it is simulated."""

from collections.abc import Sequence
from math import floor

from morfast.loads.rail_traffic import RailTraffic
from morfast.loads.road_traffic import RoadTraffic
from morfast.loads.traffic import SOURCE_MIX
from morfast.loads.vehicles import load_vehicle_catalogue
from morfast.settings.influence import TrafficSettings

type TrafficModel = RoadTraffic | RailTraffic

KMH_PER_M_PER_S = 3.6
TYPICAL_SPEEDS = {"road": 20.0, "rail": 40.0}
FRAMES_PER_CROSSING = 32
TRAVEL_PER_FRAME_RANGE_M = (0.3, 2.0)
MIN_FRAMES_PER_CROSSING = 2
"""With fewer frames, most vehicles are in only one of them, and neighbouring frames cannot help."""
MIN_FRAMES_PER_VIBRATION_PERIOD = 3
MAX_VIBRATION_RATE_FACTOR = 10
"""Modes raise the rate by at most this factor, so that the longest window still spans a crossing."""


def create_traffic_model(traffic: TrafficSettings, encoding: str | None = None) -> TrafficModel:
    """Create the traffic of `traffic`, whose table of vehicles, if any, is read with the codec `encoding`."""
    catalogue = load_vehicle_catalogue(traffic, encoding)
    speed_range = traffic.speed and (traffic.speed[0] / KMH_PER_M_PER_S, traffic.speed[1] / KMH_PER_M_PER_S)
    if traffic.kind == "rail":
        return RailTraffic(catalogue, speed_range)
    return RoadTraffic(catalogue, traffic.domains or SOURCE_MIX, speed_range)


def choose_crossing_rate(
    traffic: TrafficSettings, lane_lengths: Sequence[float], site_rate_hz: float, highest_mode_hz: float = 0.0
) -> float:
    """Choose the frame rate of simulated crossings: the site's, divided by a whole number where it is needlessly high.

    Args:
        traffic: The traffic.
        lane_lengths: The length of each lane in m.
        site_rate_hz: The frame rate of the readings, or 0 if it is unknown.
        highest_mode_hz: The highest natural frequency that is simulated, or 0 for a static response.

    Returns:
        The rate in Hz, or 0 if the site's rate is too low for neighbouring frames to help.
    """
    speed = sum(traffic.speed) / 2 / KMH_PER_M_PER_S if traffic.speed else TYPICAL_SPEEDS[traffic.kind]
    length = max(lane_lengths)
    if site_rate_hz * length / speed < MIN_FRAMES_PER_CROSSING:
        return 0.0
    min_travel, max_travel = TRAVEL_PER_FRAME_RANGE_M
    target_hz = speed / min(max(length / FRAMES_PER_CROSSING, min_travel), max_travel)
    divisor = round(site_rate_hz / target_hz)
    if highest_mode_hz:
        vibration_hz = min(MIN_FRAMES_PER_VIBRATION_PERIOD * highest_mode_hz, MAX_VIBRATION_RATE_FACTOR * target_hz)
        divisor = min(divisor, floor(site_rate_hz / vibration_hz))
    return site_rate_hz / max(1, divisor)
