"""The query parameters of the field page and of its data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from starlette.requests import Request

from morfast.context import StructureContext
from morfast.dashboard.addresses import get_context
from morfast.errors import InputError
from morfast.periods import parse_time, parse_timezone
from morfast.queries.field_frames import FrameSelection, find_recent_peak, select_frames
from morfast.queries.field_quantities import (
    FieldQuantity,
    find_hotspot_point,
    get_field_quantity,
    get_hotspot_quantity,
)
from morfast.queries.models import ModelVersion

NEIGHBOUR_FRAME_COUNT = 100
"""The page plays this many frames before its time, and as many after it."""
MAX_STRIDE = 100
MAX_POINT_COUNT = 1_000_000
MAX_CHUNK_VALUE_COUNT = 200_000
"""A response holds as many frames as have this many points in all, and at least one."""
DERIVED_COST_FACTOR = 20
"""A derived quantity is sampled, so its responses hold fewer frames by this factor."""


@dataclass(frozen=True)
class FieldRequest:
    """A validated request.

    Attributes:
        context: The structure.
        time_ns: The requested time, or else that of the latest peak.
        stride: The number of stored frames between two selected ones.
        frames: The selected frames.
        quantity_key: The parameter `quantity`: "hotspot:NAME" or "field:NAME".
        quantity: What it names.
        point_index: The point of the parameter `point`, or else the hot spot's, or else the first with the quantity.
    """

    context: StructureContext
    time_ns: int
    stride: int
    frames: FrameSelection
    quantity_key: str
    quantity: FieldQuantity
    point_index: int

    @classmethod
    def parse(cls, request: Request, before_count: int = 0, after_count: int = 0) -> Self:
        """Read `time`, `stride`, `quantity` and `point`, and select frames around that time.

        Args:
            request: The request.
            before_count: The largest number of earlier frames.
            after_count: The largest number of later frames.

        Raises:
            InputError: If a parameter is invalid, or the structure has no estimates or too many points.
            SettingsError: If `time` is no time.
        """
        context = get_context(request)
        parameters = request.query_params
        stride = parse_count(request, "stride", MAX_STRIDE)
        key = parameters.get("quantity", "")
        if time_text := parameters.get("time"):
            time_ns = parse_time(time_text, context.settings.timezone)
        else:
            time_ns = find_recent_peak(context, key.removeprefix("hotspot:") if key.startswith("hotspot:") else None)
        frames = select_frames(context, time_ns, before_count, after_count, stride)
        model_version = frames.model_version
        mesh = model_version.mesh
        if mesh.sizes["point"] > MAX_POINT_COUNT:
            raise context.create_error(f"its model has over {MAX_POINT_COUNT:,} points; export the field for ParaView")

        keys = list_quantity_keys(model_version)
        key = key or keys[0]
        if key not in keys:
            raise InputError(f"quantity must be hotspot:NAME or field:NAME, such as {keys[0]!r}, not {key!r}")
        kind, _, name = key.partition(":")
        quantity = (get_hotspot_quantity if kind == "hotspot" else get_field_quantity)(model_version, name)
        is_defined = quantity.find_defined_points(mesh)
        point_index = find_hotspot_point(model_version, name) if kind == "hotspot" else int(is_defined.argmax())
        if label := parameters.get("point"):
            matches = np.flatnonzero((mesh["point"].values.astype(str) == label) & is_defined)
            if not len(matches):
                raise InputError(f"point must be the label of a point that has {quantity.title}, not {label!r}")
            point_index = int(matches[0])
        return cls(context, time_ns, stride, frames, key, quantity, point_index)

    @property
    def chunk_frame_count(self) -> int:
        """The largest number of frames of the whole field in one response."""
        cost = self.frames.model_version.mesh.sizes["point"] * (DERIVED_COST_FACTOR if self.quantity.function else 1)
        return int(np.clip(MAX_CHUNK_VALUE_COUNT // cost, 1, 2 * NEIGHBOUR_FRAME_COUNT + 1))

    def get_point_units(self) -> list[str] | None:
        """Return the unit of each point, if the field is made of readings that have their own."""
        mesh = self.frames.model_version.mesh
        return mesh["point_units"].values.tolist() if "point_units" in mesh.coords else None

    def format_time(self, time_ns: int) -> str:
        """Format `time_ns` as ISO 8601 in the structure's time zone, with its UTC offset."""
        time = pd.Timestamp(time_ns, tz=parse_timezone(self.context.settings.timezone or "UTC"))
        return time.isoformat(timespec="auto" if time_ns % 10**6 else "milliseconds")


def list_quantity_keys(model_version: ModelVersion) -> list[str]:
    """List the values of the parameter `quantity` for `model_version`: its hot spots, and then its fields."""
    hotspot_keys = [f"hotspot:{name}" for name in model_version.hotspot_table.index]
    return hotspot_keys + [f"field:{name}" for name in model_version.model.fields]


def parse_count(request: Request, name: str, maximum: int) -> int:
    """Read the parameter `name` of `request`, which is 1 by default, or raise an InputError if it is past `maximum`."""
    text = request.query_params.get(name) or "1"
    if text not in map(str, range(1, maximum + 1)):
        raise InputError(f"{name} must be a whole number from 1 to {maximum}, not {text!r}")
    return int(text)
