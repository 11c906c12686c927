"""The requested outputs of a posterior, as linear functions of the POD coefficients c."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from morfast.sensing.reduction.pod import Basis

MAX_BLOCK_OUTPUTS = 2048
"""The values of this many outputs in a chunk of frames fit in the processor's cache."""


class OutputBlock(NamedTuple):
    """A contiguous range of outputs."""

    columns: slice
    operator: OutputOperator


class _SquaredLoadings(NamedTuple):
    loadings: np.ndarray  # referenced so that its id, the cache key, cannot be reused
    squares: np.ndarray


@dataclass(frozen=True, eq=False)
class OutputOperator:
    """The map from coefficients to outputs: offset + scale × (modes @ c).

    Calibration differs between fields, so an output that mixes fields is also held as one component for each field.
    """

    offset: np.ndarray  # (output,)
    scale: np.ndarray  # (output,)
    modes: np.ndarray  # (output, mode)
    field: np.ndarray  # (output,) the index of the field whose calibration applies
    mixed_components: OutputOperator | None = None  # None if no output mixes fields
    summation_matrix: sparse.csr_array | None = None  # (output, component)
    component_shares: np.ndarray | None = None  # (component,) the fraction of its output's weights that each holds
    _squared_loadings: dict[int, _SquaredLoadings] = dataclasses.field(default_factory=dict)
    _field_indicators: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_points(cls, basis: Basis, points: np.ndarray, fields: np.ndarray | None = None) -> Self:
        """Create the operator for some fields at some points, ordered by field and then by point.

        Args:
            basis: The POD basis.
            points: The indices of the points.
            fields: The indices of the fields, or None for all.
        """
        if fields is None:
            fields = np.arange(len(basis.scale))
        return cls.from_entries(basis, (fields[:, None] * basis.point_count + points).ravel())

    @classmethod
    def from_entries(cls, basis: Basis, entries: np.ndarray) -> Self:
        """Create the operator for single entries of the state vector.

        Args:
            basis: The POD basis.
            entries: The indices into the state vector.
        """
        field = entries // basis.point_count
        # A slice gives a view, which matters because the modes of a whole field are too large to copy.
        is_contiguous = len(entries) > 0 and (np.diff(entries) == 1).all()
        rows = slice(entries[0], entries[-1] + 1) if is_contiguous else entries
        return cls(basis.mean[rows], basis.scale[field], basis.modes[rows], field)

    @classmethod
    def from_matrix(cls, basis: Basis, matrix: sparse.csr_array) -> Self:
        """Create the operator for any linear functions of the fields.

        Args:
            basis: The POD basis.
            matrix: The weights on the state vector in the fields' units, shape (output, entry).
        """
        magnitudes = abs(basis.apply_field_scale(matrix))
        row_sums = magnitudes.sum(axis=1)
        scale = np.where(row_sums > 0, row_sums, 1.0)
        modes = (basis.project_modes(matrix) / scale[:, None]).astype(np.float32)
        dominant_field = _find_largest_entries(magnitudes) // basis.point_count
        operator = cls(matrix @ basis.mean, scale, modes, dominant_field)

        # Each distinct pair of an output and a field is one component.
        terms = matrix.tocoo()
        pairs, term_components = np.unique([terms.row, terms.col // basis.point_count], axis=1, return_inverse=True)
        component_outputs, component_fields = pairs
        component_count = len(component_outputs)
        if component_count == len(set(component_outputs)):
            return operator
        component_matrix = sparse.csr_array(
            (terms.data / scale[terms.row], (term_components, terms.col)), shape=(component_count, len(basis.mean))
        )
        component_modes = basis.project_modes(component_matrix).astype(np.float32)
        components = cls(np.zeros(component_count), np.ones(component_count), component_modes, component_fields)
        summation_matrix = sparse.csr_array(
            (np.ones(component_count, np.float32), (component_outputs, np.arange(component_count))),
            shape=(len(operator), component_count),
        )
        shares = abs(basis.apply_field_scale(component_matrix)).sum(axis=1).astype(np.float32)
        return dataclasses.replace(
            operator, mixed_components=components, summation_matrix=summation_matrix, component_shares=shares
        )

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def components(self) -> OutputOperator:
        """The operator for each output's part in each field. `sum_components` adds the parts up again."""
        return self if self.mixed_components is None else self.mixed_components

    @cached_property
    def blocks(self) -> list[OutputBlock]:
        """The outputs in blocks of at most `MAX_BLOCK_OUTPUTS`, or in one block if any output mixes fields."""
        if self.mixed_components is not None:
            # A shallow copy avoids a reference cycle through this cached property.
            return [OutputBlock(slice(None), dataclasses.replace(self))]
        blocks = []
        for start in range(0, len(self), MAX_BLOCK_OUTPUTS):
            rows = slice(start, start + MAX_BLOCK_OUTPUTS)
            blocks.append(OutputBlock(rows, self.select_outputs(rows)))
        return blocks

    def select_outputs(self, rows: np.ndarray | slice) -> OutputOperator:
        """Return the operator for some outputs, none of which may mix fields."""
        return OutputOperator(self.offset[rows], self.scale[rows], self.modes[rows], self.field[rows])

    @cached_property
    def dtype(self) -> type[np.floating]:
        """Single precision, which is twice as fast, unless a large offset would round the variation away."""
        return np.float32 if (np.abs(self.offset) < 100 * self.scale).all() else np.float64

    def broadcast_fields(self, field_values: np.ndarray) -> np.ndarray:
        """Give each output the value of its field, from the shape (..., field) to (..., output)."""
        field_count = field_values.shape[-1]
        if field_count not in self._field_indicators:
            self._field_indicators[field_count] = np.eye(field_count, dtype=np.float32)[self.field]
        # A product with an indicator matrix is several times as fast as indexing.
        return apply_matrix(field_values, self._field_indicators[field_count])

    def sum_components(self, component_values: np.ndarray) -> np.ndarray:
        """Add up each output's components, from the shape (..., component) to (..., output)."""
        if self.summation_matrix is None:
            return component_values
        rows = component_values.reshape(-1, component_values.shape[-1])
        return (self.summation_matrix @ rows.T).T.reshape(*component_values.shape[:-1], len(self))

    def compute_squared_loadings(self, loadings: np.ndarray) -> np.ndarray:
        """Return (modes @ loadings)², cached by the identity of `loadings`, which all chunks of frames share."""
        key = id(loadings)
        if key not in self._squared_loadings:
            self._squared_loadings[key] = _SquaredLoadings(loadings, np.square(self.modes @ loadings))
        return self._squared_loadings[key].squares


def _find_largest_entries(magnitudes: sparse.csr_array) -> np.ndarray:
    """Return `magnitudes.argmax(axis=1)`, which SciPy computes in a Python loop over the rows."""
    entries = magnitudes.tocoo()
    order = np.lexsort((entries.col, -entries.data, entries.row))
    rows, first_indices = np.unique(entries.row[order], return_index=True)
    columns = np.zeros(magnitudes.shape[0], int)
    columns[rows] = entries.col[order[first_indices]]
    return columns


def apply_matrix(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Compute vectors @ matrixᵀ as one large product, which is faster than NumPy's product for each leading index.

    Args:
        vectors: The vectors, shape (..., input).
        matrix: The matrix, shape (output, input).
    """
    return (vectors.reshape(-1, vectors.shape[-1]) @ matrix.T).reshape(*vectors.shape[:-1], len(matrix))
