"""The nodes (datasets 15 and 2411) and elements (2412) of a Universal File Format file."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from morfast.mesh.topology import CellBlocks

type UffDataset = dict[Any, Any]
"""A dataset as pyuff returns it. Dataset 2412 has its elements under their FE descriptors."""

LINE_DESCRIPTORS = range(11, 33)
SHELL_DESCRIPTORS = range(41, 97)
SOLID_DESCRIPTORS = range(101, 119)
# UFF lists midside nodes between their corners, and meshio after all corners.
ELEMENTS = {
    (LINE_DESCRIPTORS, 2): ("line", range(2)),
    (LINE_DESCRIPTORS, 3): ("line3", (0, 2, 1)),
    (SHELL_DESCRIPTORS, 3): ("triangle", range(3)),
    (SHELL_DESCRIPTORS, 4): ("quad", range(4)),
    (SHELL_DESCRIPTORS, 6): ("triangle6", (0, 2, 4, 1, 3, 5)),
    (SHELL_DESCRIPTORS, 8): ("quad8", (0, 2, 4, 6, 1, 3, 5, 7)),
    (SOLID_DESCRIPTORS, 4): ("tetra", range(4)),
    (SOLID_DESCRIPTORS, 6): ("wedge", range(6)),
    (SOLID_DESCRIPTORS, 8): ("hexahedron", range(8)),
    (SOLID_DESCRIPTORS, 10): ("tetra10", (0, 2, 4, 9, 1, 3, 5, 6, 7, 8)),
    (SOLID_DESCRIPTORS, 15): ("wedge15", (0, 2, 4, 9, 11, 13, 1, 3, 5, 10, 12, 14, 6, 7, 8)),
    (SOLID_DESCRIPTORS, 20): ("hexahedron20", (0, 2, 4, 6, 12, 14, 16, 18, 1, 3, 5, 7, 13, 15, 17, 19, 8, 9, 10, 11)),
}
"""meshio's name and node order, by FE descriptor and node count. Springs, masses and rigid links are left out."""


class UffElement(NamedTuple):
    """An element. `node_order` is the index in the file's list of each of `node_numbers`."""

    number: int
    name: str
    node_numbers: list[int]
    node_order: list[int]
    material: int


class UffMesh(NamedTuple):
    """A mesh. `positions` has the shape (node, 3), and is None if the file has no global coordinates."""

    node_numbers: pd.Index
    positions: np.ndarray | None
    elements: list[UffElement]

    def build_blocks(self) -> CellBlocks:
        """Return the connectivity of `elements`, in their order. An unknown node has the index -1."""
        blocks = []
        for name, elements in groupby(self.elements, lambda element: element.name):
            numbers = np.array([element.node_numbers for element in elements])
            blocks.append((name, self.node_numbers.get_indexer(numbers.ravel()).reshape(numbers.shape)))
        return blocks


def read_mesh(datasets: list[UffDataset]) -> UffMesh:
    """Collect the mesh of `datasets`. If none defines nodes, the nodes are those that have results."""
    node_datasets = [dataset for dataset in datasets if dataset["type"] in (15, 2411)]
    if not node_datasets:
        numbers = [number for dataset in datasets for number in dataset.get("node_nums", ())]
        return UffMesh(pd.Index(numbers, dtype=int).unique(), None, [])
    node_numbers = pd.Index(np.concatenate([dataset["node_nums"] for dataset in node_datasets]).astype(int))
    positions = np.vstack([np.column_stack([dataset[axis] for axis in "xyz"]) for dataset in node_datasets])
    # Dataset 15 gives each position in the node's own coordinate system, and 2411 in that of the part.
    systems = {system for dataset in node_datasets if dataset["type"] == 15 for system in dataset["def_cs"]}
    if len(systems) > 1:
        return UffMesh(node_numbers, None, [])
    elements = []
    for dataset in datasets:
        if dataset["type"] == 2412:
            elements += _list_elements(dataset)
    return UffMesh(node_numbers, positions, elements)


def _list_elements(dataset: UffDataset) -> list[UffElement]:
    elements = []
    for (descriptors, node_count), (name, order) in ELEMENTS.items():
        for record in (record for descriptor in descriptors for record in dataset.get(descriptor, ())):
            if record["num_nodes"] == node_count:
                node_numbers = [record["nodes_nums"][index] for index in order]
                elements.append(UffElement(record["element_nums"], name, node_numbers, [*order], record["mat_table"]))
    return elements
