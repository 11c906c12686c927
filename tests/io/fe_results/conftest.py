import pytest

from morfast.io.fe_results import read_snapshots


@pytest.fixture
def read_text(tmp_path):
    """Return a function that writes a text file of results and reads it."""

    def read(text, name="results.csv"):
        file = tmp_path / name
        file.write_text(text, encoding="utf-8")
        return read_snapshots(file)

    return read


@pytest.fixture
def get_values():
    """Return a function that gives a field in one event by point label, at the points where it is defined."""

    def get(snapshots, field, event=0):
        values = snapshots[field].isel(event=event)
        if f"{field}_defined" in snapshots.coords:
            values = values[snapshots[f"{field}_defined"].values]
        return values.to_series().to_dict()

    return get
