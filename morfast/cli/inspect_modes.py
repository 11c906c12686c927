"""The `--modes` option of `morfast inspect`."""

import warnings
from typing import TYPE_CHECKING, Any

from morfast.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

SCALAR_NAMES = ("frequency", "frequency_std", "damping_ratio", "damping_ratio_std")


def identify_file_modes(file: str, timezone: str | None, logger_values: dict[str, Any]) -> xr.Dataset:
    """Identify the modes in the logger file at `file`, read with `timezone` and the settings `logger_values`."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.io.loggers.datasets import read_logger_file
    from morfast.services.modes import identify_modes

    # The inspection prints the same warnings.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        readings = read_logger_file(file, timezone, **logger_values)
    try:
        return identify_modes(readings)
    except InputError as error:
        raise InputError(error.cause, file, error.location) from None


def print_modes(modes: xr.Dataset) -> None:
    """Print a row for each of `modes`, and what was left out of them."""
    # The imports are deferred, so that `morfast status` starts quickly.
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    numeric_columns = [Column(title, justify="right") for title in ("Frequency (Hz)", "Std", "Damping (%)", "Std")]
    table = Table(*numeric_columns, Column("Largest at", overflow="fold"), box=None, pad_edge=False)
    for index in range(modes.sizes["mode"]):
        mode = modes.isel(mode=index)
        frequency, frequency_std, damping_ratio, damping_ratio_std = (mode[name].item() for name in SCALAR_NAMES)
        table.add_row(
            f"{frequency:.4f}",
            f"{frequency_std:.4f}",
            f"{100 * damping_ratio:.2f}",
            f"{100 * damping_ratio_std:.2f}",
            abs(mode["shape"]).idxmax("channel").item(),
        )
    console.print()
    console.print(table if table.rows else "No mode was found.")
    if harmonic_frequencies := modes.attrs["harmonic_frequencies"]:
        console.print(f"\nHarmonics, not modes: {', '.join(f'{value:.4f}' for value in harmonic_frequencies)} Hz")
    if unused_channels := modes.attrs["unused_channels"]:
        console.print(f"\nNot used, as constant, slower or mostly missing: {', '.join(unused_channels)}")


def convert_modes_to_json(modes: xr.Dataset) -> dict[str, Any]:
    """Return the keys that `--modes` adds to `--json`. A shape maps each channel to its real and imaginary parts."""
    channels = modes["channel"].values.tolist()
    rows = [
        {name: float(modes[name].values[index]) for name in SCALAR_NAMES}
        | {"shape": {channel: [value.real, value.imag] for channel, value in zip(channels, shape, strict=True)}}
        for index, shape in enumerate(modes["shape"].values.tolist())
    ]
    return {"modes": rows} | {name: modes.attrs[name] for name in ("harmonic_frequencies", "unused_channels")}
