"""The field page: a quantity on the structure's geometry, frame by frame, and the series of any point."""

from typing import Any

import numpy as np
import pandas as pd
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from morfast.dashboard.addresses import get_context
from morfast.dashboard.field_request import NEIGHBOUR_FRAME_COUNT, FieldRequest, list_quantity_keys, parse_count
from morfast.dashboard.rendering import create_download_headers, render_page
from morfast.errors import InputError
from morfast.io.tables.writer import format_csv
from morfast.mesh.topology import is_collinear
from morfast.periods import SECOND
from morfast.queries.field_frames import decode_statistics
from morfast.queries.geometry import build_geometry
from morfast.report.formatting import format_unit
from morfast.report.plotly_traces import DIVERGING_COLOUR_SCALE, SEQUENTIAL_COLOUR_SCALE, quantise_array
from morfast.store.series_metadata import SeriesName

STRIDES = (1, 2, 5, 20, 100)


def render_field_page(request: Request) -> Response:
    """Render the page of the frames around `time`. Its script fetches the geometry and the values."""
    context = get_context(request)
    if not context.store.get_series(SeriesName.ESTIMATES).list_windows():
        return render_page(request, "field.html", context, view=None, has_source=bool(context.settings.source))
    field = FieldRequest.parse(request, NEIGHBOUR_FRAME_COUNT, NEIGHBOUR_FRAME_COUNT)
    frames = field.frames
    time_ns = int(frames.times_ns[frames.index])
    step_ns = np.median(np.diff(frames.times_ns)) if len(frames.times_ns) > 1 else 0
    view = {
        "times": [field.format_time(int(item)) for item in frames.times_ns],
        "seconds": ((frames.times_ns - time_ns) / SECOND).tolist(),
        "gaugeCounts": frames.gauge_counts.tolist(),
        "frameIndex": frames.index,
        "chunkFrameCount": field.chunk_frame_count,
        "stride": field.stride,
        "quantity": field.quantity_key,
        "units": format_unit(field.quantity.units),
        "pointIndex": field.point_index,
        "interval": f"{100 * context.settings.interval:g}% interval",
        "colourScales": {"signed": DIVERGING_COLOUR_SCALE, "unsigned": SEQUENTIAL_COLOUR_SCALE},
    }
    return render_page(
        request,
        "field.html",
        context,
        view=view,
        quantity=field.quantity,
        quantity_keys=list_quantity_keys(frames.model_version),
        strides=sorted({*STRIDES, field.stride}),
        missing_time=field.format_time(field.time_ns) if abs(field.time_ns - time_ns) > step_ns else None,
    )


def get_geometry(request: Request) -> Response:
    """Return the points, surfaces, members, gauges and hot spots of the model behind the estimates at `time`."""
    field = FieldRequest.parse(request)
    model_version = field.frames.model_version
    terms_by_kind = {
        "sensor": model_version.sensors,
        "check": model_version.checks,
        "hotspot": model_version.hotspots.join(model_version.hotspot_table[["x", "y", "z"]], "channel"),
    }
    marker_terms = [
        terms.assign(channel=f"{kind}:" + terms.channel) for kind, terms in terms_by_kind.items() if len(terms)
    ]
    geometry = build_geometry(model_version.mesh, pd.concat(marker_terms))
    main_terms = pd.concat(marker_terms).sort_values("weight", key=abs).drop_duplicates("channel", keep="last")
    point_indices = model_version.mesh.indexes["point"].get_indexer(main_terms.point)
    marker_positions = geometry.gauges.loc[main_terms.channel].fillna(0).to_numpy(float).tolist()
    markers = [
        dict(zip(("kind", "name"), key.split(":", 1), strict=True), pointIndex=int(index), position=position)
        for key, index, position in zip(main_terms.channel, point_indices, marker_positions, strict=True)
    ]
    content: dict[str, Any] = {
        "kind": "list",
        "labels": geometry.labels.astype(str).tolist(),
        "pointUnits": field.get_point_units(),
        "markers": markers,
    }
    positions = geometry.positions
    if positions is not None and np.isfinite(positions).all() and np.ptp(positions, axis=0).any():
        content |= {
            "kind": "profile" if is_collinear(positions) else "map",
            "coordinates": [quantise_array(column) for column in positions.T],
            "triangles": geometry.cells.ravel().tolist(),
            "segments": geometry.segments.ravel().tolist(),
            "lengthUnit": geometry.length_unit,
        }
    return JSONResponse(content)


def get_frames(request: Request) -> Response:
    """Return the mean and the standard deviation at every point, in `count` frames from `time` on."""
    count = parse_count(request, "count", 2 * NEIGHBOUR_FRAME_COUNT + 1)
    field = FieldRequest.parse(request, after_count=count - 1)
    if count > field.chunk_frame_count:
        raise InputError(f"count must be at most {field.chunk_frame_count} for this quantity, not {count}")
    moments = field.quantity.decode_moments(field.frames.load_posterior(field.context), field.frames.model_version.mesh)
    # Each frame is quantised by itself, so that a quiet one keeps its precision beside a peak.
    frames = [{"mean": quantise_array(mean), "std": quantise_array(std)} for mean, std in moments.swapaxes(0, 1)]
    return JSONResponse(frames)


def get_series(request: Request) -> Response:
    """Return the mean and the interval of `point` in the frames around `time`. A frame with no reading is missing."""
    field, table = _load_series(request)
    values = table[["mean", "lower", "upper"]].where(table["gauges"] > 0)
    seconds = (field.frames.times_ns - field.frames.times_ns[field.frames.index]) / SECOND
    return JSONResponse({"seconds": seconds.tolist(), **{name: quantise_array(item) for name, item in values.items()}})


def download_series(request: Request) -> Response:
    """Return the series of `point` as CSV."""
    return _create_csv_response(*_load_series(request), "series")


def download_frame(request: Request) -> Response:
    """Return the frame at `time` as CSV, with a row for each point that has the quantity."""
    field = FieldRequest.parse(request)
    point_indices = np.flatnonzero(field.quantity.find_defined_points(field.frames.model_version.mesh))
    return _create_csv_response(field, _tabulate_statistics(field, point_indices), "field")


def _load_series(request: Request) -> tuple[FieldRequest, pd.DataFrame]:
    field = FieldRequest.parse(request, NEIGHBOUR_FRAME_COUNT, NEIGHBOUR_FRAME_COUNT)
    return field, _tabulate_statistics(field, np.array([field.point_index]))


def _tabulate_statistics(field: FieldRequest, point_indices: np.ndarray) -> pd.DataFrame:
    frames = field.frames
    mesh = frames.model_version.mesh
    frame_rows, point_rows = (
        item.ravel() for item in np.meshgrid(range(len(frames.times_ns)), point_indices, indexing="ij")
    )
    statistics = decode_statistics(field.context, frames, field.quantity, point_indices)
    point_units = field.get_point_units()
    columns = {
        "time": frames.times_ns[frame_rows].view("datetime64[ns]"),
        **{name: mesh[name].values[point_rows] for name in ("point", "x", "y", "z") if name in mesh.coords},
        **{name: values.ravel() for name, values in statistics.items()},
        "units": np.array(point_units)[point_rows] if point_units else field.quantity.units,
        "gauges": frames.gauge_counts[frame_rows],
    }
    return pd.DataFrame(columns)


def _create_csv_response(field: FieldRequest, table: pd.DataFrame, label: str) -> Response:
    time_text = field.format_time(int(field.frames.times_ns[field.frames.index]))
    headers = create_download_headers(f"{field.context.name}-{label}-{field.quantity.title}-{time_text}", ".csv")
    return Response(format_csv(table), headers=headers, media_type="text/csv")


ROUTES = [
    Route("/structures/{name}/field", render_field_page),
    Route("/structures/{name}/field/geometry", get_geometry),
    Route("/structures/{name}/field/frames", get_frames),
    Route("/structures/{name}/field/series", get_series),
    Route("/structures/{name}/field/frame.csv", download_frame),
    Route("/structures/{name}/field/series.csv", download_series),
]
