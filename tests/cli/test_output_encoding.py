"""Commands print any text, whatever the encoding that the system gives to redirected output."""

import io
import sys

import pytest

from morfast.cli import main


@pytest.mark.parametrize(("stated_encoding", "expected"), [(None, "µε".encode()), ("cp1252", b"\xb5\\u03b5")])
def test_redirected_output_in_a_legacy_code_page_does_not_crash(monkeypatch, stated_encoding, expected):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    if stated_encoding:
        monkeypatch.setenv("PYTHONIOENCODING", stated_encoding)
    monkeypatch.setattr(main, "app", lambda: print("µε", end="", flush=True))
    for name in ("raise_gc_threshold", "skip_final_garbage_collection"):
        monkeypatch.setattr(main, name, lambda: None)
    main.main()
    assert stream.buffer.getvalue() == expected
