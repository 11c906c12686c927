"""The keys of events, points and owners, which identify them across tables and files.

A key is a string of parts joined by `KEY_SEPARATOR`.

- An event's key is its variant followed by its labels.
- A point's key starts with its kind. A node or an element then has its part and its label, a position has its
  coordinates, and a station has its member, its distance from the member's start and its side of a jump.
- An owner is the element, member or region for which a row gives the value at a node. Its key is its kind, its part,
  the area object that it is meshed from, and its label.
"""

from itertools import zip_longest

import numpy as np
import pandas as pd

KEY_SEPARATOR = "\x1f"
NODE_KIND = ""
ELEMENT_KIND = "E"
POSITION_KIND = "@"
STATION_KIND = "S"
CENTRE_LABEL = "centre"
"""The label that stands in place of a node's for the centre of an element."""


def join_key(*parts: str) -> str:
    """Join the `parts` of a key."""
    return KEY_SEPARATOR.join(parts)


def get_node_key(label: str) -> str:
    """Return the key of the node with this `label` in a model of one part."""
    return join_key(NODE_KIND, "", label)


def repeat_key(key: str, count: int) -> pd.Categorical:
    """Return a column that holds `key` in each of `count` rows."""
    return pd.Categorical.from_codes(np.zeros(count, np.int8), [key])


def split_keys(keys: pd.Index) -> pd.DataFrame:
    """Return a row for each of the `keys`, with a column for each part. A part that a key lacks is ""."""
    columns = zip_longest(*(key.split(KEY_SEPARATOR) for key in keys.tolist()), fillvalue="")
    return pd.DataFrame(dict(enumerate(columns)), dtype=object)


def list_distinct_keys(key_columns: list[pd.Categorical]) -> pd.Index:
    """Return the keys that occur in `key_columns`, in the order of their first appearance."""
    return pd.Index(np.concatenate([column.categories[pd.unique(column.codes)] for column in key_columns])).unique()


def find_key_indices(keys: pd.Index, key_columns: list[pd.Categorical]) -> np.ndarray:
    """Return the index in `keys` of every row of the concatenated `key_columns`, or -1 for an unknown key."""
    return np.concatenate([keys.get_indexer(column.categories)[column.codes] for column in key_columns])


def infer_label_type(labels: pd.Series) -> np.ndarray:
    """Convert `labels` to integers or floats, if all are numbers and distinct labels stay distinct."""
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.isna().any() or numbers.nunique() < labels.nunique():
        return labels.to_numpy(str)
    return numbers.to_numpy(int if (numbers % 1 == 0).all() else float)


class KeyIndex:
    """The distinct events or points, sorted by label if all labels are numbers, and else by first appearance.

    Attributes:
        keys: The keys in that order.
        key_parts: A column for each part of the keys.
        labels: The coordinate values: the parts that differ between keys, or a count for points keyed by position.
    """

    def __init__(self, key_columns: list[pd.Categorical]) -> None:
        keys = list_distinct_keys(key_columns)
        key_parts = split_keys(keys)
        varying_parts = key_parts.loc[:, key_parts.nunique() > 1]
        label_parts = varying_parts if varying_parts.shape[1] else key_parts
        labels = infer_label_type(pd.Series([_join_label_parts(row) for row in label_parts.to_numpy()]))
        order = np.argsort(labels, kind="stable") if labels.dtype.kind in "if" else np.arange(len(keys))
        is_keyed_by_position = (key_parts[0] == POSITION_KIND).all()
        self.keys = keys[order]
        self.key_parts = key_parts.iloc[order]
        self.labels = np.arange(len(keys)) if is_keyed_by_position else labels[order]

    def __len__(self) -> int:
        return len(self.keys)


def _join_label_parts(parts: np.ndarray) -> str:
    return ":".join(" ".join(part.split()) for part in parts if part)
