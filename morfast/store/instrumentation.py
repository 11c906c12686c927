"""A model's gauges, hot spots and mesh, stored beside it as one NetCDF file with a group for each."""

from dataclasses import dataclass
from io import BytesIO
from typing import Self

import pandas as pd
import xarray as xr

from morfast.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Instrumentation:
    """What is measured and assessed on a structure. A term is one weighted value of a field at a point.

    Attributes:
        sensors: The terms of the gauges that are inputs of the estimate.
        checks: The terms of the gauges that only validate it.
        hotspots: The terms of the hot spots.
        hotspot_table: Each hot spot's units, limits and fatigue detail, by name.
        mesh: The geometry of the model's points.
    """

    sensors: pd.DataFrame
    checks: pd.DataFrame
    hotspots: pd.DataFrame
    hotspot_table: pd.DataFrame
    mesh: xr.Dataset

    def to_bytes(self) -> bytes:
        """Serialise the tables and the mesh as a NetCDF file."""
        groups = {
            "/": xr.Dataset(attrs={"format": FORMAT_VERSION}),
            "mesh": self.mesh,
            "sensors": _convert_terms(self.sensors),
            "checks": _convert_terms(self.checks),
            "hotspots": _convert_terms(self.hotspots),
            "hotspot_table": xr.Dataset.from_dataframe(self.hotspot_table),
        }
        return bytes(xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Deserialise a result of `to_bytes`, and refuse a newer format with `InputError`."""
        tree = xr.load_datatree(BytesIO(content), engine="h5netcdf", decode_timedelta=False)
        format_version = tree.attrs["format"]
        if format_version > FORMAT_VERSION:
            raise InputError(
                f"the model's instrumentation has format {format_version}, newer than {FORMAT_VERSION}; upgrade morfast"
            )
        return cls(
            sensors=tree["sensors"].to_dataset().to_dataframe(),
            checks=tree["checks"].to_dataset().to_dataframe(),
            hotspots=tree["hotspots"].to_dataset().to_dataframe(),
            hotspot_table=tree["hotspot_table"].to_dataset().to_dataframe(),
            mesh=tree["mesh"].to_dataset(),
        )


def _convert_terms(terms: pd.DataFrame) -> xr.Dataset:
    return xr.Dataset.from_dataframe(terms.reset_index(drop=True).rename_axis("term"))
