import errno
import os
from pathlib import Path

import pytest

from morfast.errors import InputError
from morfast.files import decode_text, write_atomically
from morfast.store import open_store


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_western_encodings_are_detected(encoding):
    text = "Süd;µm/m;°C\n1;2;3\n"
    assert decode_text(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize("text", ["name,field\nmid,ε22\n", "x\n−5\n"])
def test_valid_utf_8_is_not_taken_for_cp1252(text):
    assert decode_text(text.encode(), "a.csv") == text


def test_invalid_text_names_the_file_the_line_and_the_setting():
    with pytest.raises(InputError, match=r"a\.csv: line 2: .*utf-8.*`encoding`"):
        decode_text("a\nSüd\n".encode("cp1252"), "a.csv", "utf-8")


def test_an_atomic_write_replaces_the_file_and_leaves_no_other(tmp_path):
    path = tmp_path / "new" / "file"
    write_atomically(path, b"first")
    write_atomically(path, b"second")
    with pytest.raises(FileExistsError):
        write_atomically(path, b"third", overwrite=False)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"second")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_label_far_down_decides_the_encoding(encoding):
    text = "1.5,2,3\n" * 100_000 + "Süd\n"
    assert decode_text(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP, errno.EINVAL])
def test_a_store_without_hard_links_is_refused_with_the_cause(tmp_path, monkeypatch, code):
    def refuse_link(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    with pytest.raises(InputError, match=r"cannot make hard links.*set `store`"):
        open_store(tmp_path).get_structure("north").put_blob("model", b"weights")
    assert not list(tmp_path.iterdir())
