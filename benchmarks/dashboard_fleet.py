"""The cost of the dashboard's fleet page by fleet size: `python -m benchmarks.dashboard_fleet [COUNT ...]`.

Every structure is a symbolic link to the store of one beam, which has an hour of readings and has run every stage.
The times are CPU times of the server and its HTTP client together.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time, time_ns

import httpx
import yaml

from morfast.dashboard.fleet_page import SINCE_HEADER
from tests.fixtures.beams import BeamFleet
from tests.fixtures.dashboards import serve_fleet
from tests.fixtures.stage_runs import run_pipeline

DEFAULT_STRUCTURE_COUNTS = (100, 1000)
REPEAT_COUNT = 3


def write_linked_fleet(beam: BeamFleet, structure_count: int) -> Path:
    """Write the file of a fleet of `structure_count` links to the structure of `beam`, and return its path."""
    settings = yaml.safe_load(beam.fleet_file.read_text())["structures"]["beam"]
    names = [f"fleet-{structure_count}-beam-{index}" for index in range(structure_count)]
    for name in names:
        (beam.directory / "store" / name).symlink_to("beam")
    fleet_file = beam.directory / f"fleet-{structure_count}.yaml"
    fleet_file.write_text(yaml.safe_dump({"structures": dict.fromkeys(names, settings)}))
    return fleet_file


def measure_fleet_page(client: httpx.Client, structure_count: int) -> float:
    """Return the CPU seconds until `client` has a page on which none of `structure_count` structures is pending."""
    headers = {SINCE_HEADER: str(time_ns())}
    start_seconds = process_time()
    while 'id="pending"' in (page := client.get("/", headers=headers).raise_for_status().text):
        pass
    elapsed_seconds = process_time() - start_seconds
    if page.count('<td class="name">') != structure_count or "cannot be evaluated" in page or "out of date:" in page:
        raise RuntimeError(f"the page does not show {structure_count} up-to-date structures")
    return elapsed_seconds


def main() -> None:
    """Print the cost of the first request, which evaluates every structure, and of later ones, which verify them."""
    structure_counts = [int(argument) for argument in sys.argv[1:]] or DEFAULT_STRUCTURE_COUNTS
    with TemporaryDirectory() as directory:
        beam = BeamFleet(Path(directory)).write_fleet()
        run_pipeline(beam.fleet_file)
        # Imports and the compilation of templates would otherwise be charged to the smallest fleet.
        with serve_fleet(beam.fleet_file) as client:
            measure_fleet_page(client, 1)
        print("| Structures | First request | Later requests |\n|---|---|---|")
        for count in structure_counts:
            with serve_fleet(write_linked_fleet(beam, count)) as client:
                first_seconds = measure_fleet_page(client, count)
                later_seconds = median(measure_fleet_page(client, count) for _ in range(REPEAT_COUNT))
            print(f"| {count:,} | {first_seconds:.2f} s | {later_seconds:.3f} s |", flush=True)


if __name__ == "__main__":
    main()
