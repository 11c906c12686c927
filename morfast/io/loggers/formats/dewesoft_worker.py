"""A script that converts a Dewesoft file to NumPy files: python dewesoft_worker.py FILE OUTPUT_DIRECTORY.

It imports nothing from morfast, so that it starts quickly. It writes channels.json last.
"""

import hashlib
import json
import sys
from pathlib import Path

import dwdatareader
import numpy as np


def convert_file(path: str, output_directory: Path) -> None:
    """Write the values of each scalar channel, each distinct array of times, and an index in channels.json."""
    channels = []
    with dwdatareader.DWFile(path) as file:
        for index, (name, channel) in enumerate(file.items()):
            # The subclasses are complex and binary channels, and the arrays are spectra and the like.
            is_scalar = type(channel) is dwdatareader.DWChannel and channel.array_size == 1
            if not is_scalar or channel.channel_type == dwdatareader.DWChannelType.DW_CH_TYPE_SV:
                continue
            if channel.number_of_samples < 1:
                continue
            elapsed_seconds, values = channel.scaled()
            times_file = f"{hashlib.sha256(elapsed_seconds).hexdigest()}.npy"
            if not (output_directory / times_file).exists():
                np.save(output_directory / times_file, elapsed_seconds)
            np.save(output_directory / f"{index}.npy", values)
            channels.append({"name": name, "unit": channel.unit, "times": times_file, "values": f"{index}.npy"})
        contents = {"start": file.info.start_measure_time.isoformat(), "channels": channels}
    (output_directory / "channels.json").write_text(json.dumps(contents), encoding="utf-8")


if __name__ == "__main__":
    try:
        convert_file(sys.argv[1], Path(sys.argv[2]))
    except dwdatareader.DWError as error:
        sys.exit(error.message)
