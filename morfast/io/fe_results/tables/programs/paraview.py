"""The CSV files of ParaView, which number the components of an array: `disp:0` or `disp_0`."""

import re
from collections import Counter

import numpy as np

from morfast.mesh.tensor_components import split_components

_COMPONENT_HEADER = re.compile(r"(?!Points)(?P<array>.+)[:_]\d", re.IGNORECASE)


def rename_components(headers: list[str]) -> list[str]:
    """Name the components in `headers` as those of a VTK file are named, so that `disp:1` becomes `disp_y`."""
    counts = Counter(match["array"] for match in map(_COMPONENT_HEADER.fullmatch, headers) if match)
    names: dict[str, str] = {}
    for array, count in counts.items():
        for index, name in enumerate(split_components(array, np.empty((0, count)))):
            names |= {f"{array}:{index}": name, f"{array}_{index}": name}
    # An array whose numbers do not start at 0, such as LC_1 and LC_2, is no vector.
    arrays = {array for array in counts if {f"{array}:0", f"{array}_0"} & {*headers}}
    return [names.get(header, header) if header[:-2] in arrays else header for header in headers]
