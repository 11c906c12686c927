"""Dewesoft files, of which the zipped variant is simple enough to be written here."""

import platform
import struct
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

import morfast

pytestmark = pytest.mark.skipif(
    sys.platform == "darwin" or platform.machine().lower() not in ("x86_64", "amd64"),
    reason="Dewesoft builds its library for Linux and Windows on x86-64",
)

BLOCK_SIZE = 100
COUNTS = np.random.default_rng(0).integers(-3000, 3000, (2, 300), np.int16)
START = np.datetime64("2026-03-14T10:00:00.25")
CHANNEL = """<Slot Index="{index}"><OutputChannel><Name>{name}</Name><Unit>µm/m</Unit><Used>True</Used>
<Index>AI;{index}</Index><BitsLog>16</BitsLog><OnlineInfo><DBOffset>{offset}</DBOffset></OnlineInfo></OutputChannel>
<AmplScale>6553.6</AmplScale><AmplOffset>0</AmplOffset></Slot>"""
SETUP = """<?xml version="1.0" encoding="UTF-8"?><DataFileSetup><System Name="Local"><DewesoftSetup>
<Devices><StartStoreTime>{days}</StartStoreTime><SampleRate>50</SampleRate><BlockSize>100</BlockSize>
<Device Type="AI">{channels}</Device></Devices>
<StoredChannels><Channel Index="AI;0"/><Channel Index="AI;1"/></StoredChannels>
</DewesoftSetup></System></DataFileSetup>"""


def pack_event(event_type, block):
    position = struct.pack("<5i", 6, block, 0, 0, 0) + struct.pack("<7i", 6, *[block] * 6)
    return struct.pack("<i", event_type) + b"\x86EventS" + position + b"\xff\0\0\0\x87EventS\0"


def write_dewesoft(path, data_bytes=None):
    days = (START - np.datetime64("1899-12-30")) / np.timedelta64(1, "D")
    channels = [CHANNEL.format(index=index, name=name, offset=200 * index) for index, name in enumerate(["S1", "S2"])]
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("SETUP", SETUP.format(days=days, channels="".join(channels)))
        archive.writestr("IBDATA0", bytes(1000))
        events = pack_event(1, 0) + pack_event(2, 3)
        archive.writestr("EVENTS", struct.pack("<i", 2) + events + b"\xff" * 4)
        archive.writestr("DBDATA", COUNTS.reshape(2, -1, BLOCK_SIZE).swapaxes(0, 1).tobytes()[:data_bytes])
    return path


def test_channels_are_read_in_utc(tmp_path):
    readings = morfast.read(write_dewesoft(tmp_path / "log"), "Asia/Tokyo")
    assert {name: channel.units for name, channel in readings.items()} == {"S1": "µm/m", "S2": "µm/m"}
    np.testing.assert_allclose(readings.to_dataarray(), COUNTS, rtol=1e-6)
    np.testing.assert_array_equal(readings.time, START + (20 * np.arange(300)).astype("m8[ms]"))


def test_file_with_fewer_samples_than_it_states_gives_no_zeros(tmp_path):
    readings = morfast.read(write_dewesoft(tmp_path / "log", data_bytes=500))
    np.testing.assert_allclose(readings.to_dataarray(), COUNTS[:, :BLOCK_SIZE], rtol=1e-6)


def test_file_that_lacks_the_last_page_of_a_stream_is_rejected(tmp_path):
    header = b"MULTI_STREAM_FILE".ljust(134, b"\0") + b"___INDEX" + struct.pack("<q", 512)
    index = b"PAG1".ljust(32, b"\0") + struct.pack("<I8x8sqqI18x", 1, b"DBDATA", 1024, 4096, 100)
    (tmp_path / "log").write_bytes((header.ljust(512, b"\0") + index).ljust(8192, b"\0"))
    with pytest.raises(morfast.InputError, match="truncated: its stream DBDATA"):
        morfast.read(tmp_path / "log")


def test_corrupt_file_does_not_end_the_process(tmp_path):
    (tmp_path / "log").write_bytes(b"MULTI_STREAM_FILE_VER02106" + np.random.default_rng(0).bytes(4000))
    with pytest.raises(morfast.InputError, match="Dewesoft's library cannot read"):
        morfast.read(tmp_path / "log")


def test_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dwdatareader", None)
    with pytest.raises(morfast.InputError, match=r"morfast\[Dewesoft\]"):
        morfast.read(write_dewesoft(tmp_path / "log"))
