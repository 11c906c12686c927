"""Formats that are recognised only to tell the user how to convert them."""

import struct

import pytest

import morfast

SEGY_HEADER = "".join(f"C{line:2} ".ljust(80) for line in range(1, 41))
HEADS = [
    ("Gantner UDBF", b"\0\x6b\0\x2b\0UniversalDataBinFile - GANTNER instruments\0"),
    ("Campbell TOB", b'"TOB1","Pier","CR1000"\r\n'),
    ("Campbell TOB", b'"TOB3","Pier","CR6"\r\n'),
    ("catman binary", struct.pack("<hi", 5012, 4096)),
    ("ASAM MDF", b"MDF     4.10    "),
    ("imc FAMOS", b"|CF,2,1,1;|CK,1,3,1,1;"),
    ("RPC III", b"FORMAT".ljust(32, b"\0") + b"BINARY_IEEE_LITTLE_END"),
    ("HOBO", b"HOBO\x88\x01\x01"),
    ("full SEED", b"000001V 010009502.412"),
    ("SEG-Y", SEGY_HEADER.encode("cp037")),
    ("SEG-Y", SEGY_HEADER.encode("ascii")),
    ("SEG-2", struct.pack("<HH", 0x3A55, 1)),
    ("Kinemetrics EVT", b"K\x01\x01\x14"),
    ("SAC", struct.pack("<70f40i", *[-12345.0] * 70, *[6] * 40) + b"PIER    " + b"-12345  " * 23),
    ("WAV", b"RIFF\x24\0\0\0WAVEfmt "),
]


@pytest.mark.parametrize(("name", "head"), HEADS, ids=[name for name, _ in HEADS])
def test_format_is_named_from_its_signature(tmp_path, name, head):
    (tmp_path / "log.dat").write_bytes(head + bytes(range(256)))
    with pytest.raises(morfast.InputError, match=f"not supported: .*{name}.*; (export|convert|extract)"):
        morfast.read(tmp_path / "log.dat", "UTC")


@pytest.mark.parametrize("title", ["HOBO U30 station", "MSG log", "C 1 bearing", "FORMAT 2", "000001D pier"])
def test_text_that_resembles_a_signature_is_read(tmp_path, title):
    rows = "".join(f"2026-03-14 10:00:0{second},{second}.5\n" for second in range(9))
    (tmp_path / "log.dat").write_text(f"{title}\ntime,A\n{rows}")
    assert morfast.read(tmp_path / "log.dat", "UTC").A.count() == 9
