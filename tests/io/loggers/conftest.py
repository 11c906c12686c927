"""Fixtures for the tests of logger files."""

import pytest

import morfast


@pytest.fixture
def read_lines(tmp_path):
    """A function that writes lines of text to a file and reads it as a logger file."""

    def write_and_read(lines, timezone="UTC", name="log.csv", **settings):
        (tmp_path / name).write_text("\n".join([*lines, ""]), encoding="utf-8")
        return morfast.read(tmp_path / name, timezone, **settings)

    return write_and_read
