"""The time of every feature, against its baseline: `python -m benchmarks.speed [MODULE ...]`."""

import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.harness import print_result_header

MODULE_NAMES = ("increments", "ingest", "interfaces", "pipeline", "placement", "regimes", "scaling", "sensing")


def main() -> None:
    """Run the modules named on the command line, or all of them."""
    print_result_header()
    for module_name in sys.argv[1:] or MODULE_NAMES:
        # A module is imported only to be run, because some need optional libraries and simulate data on import.
        module = import_module(f"benchmarks.speed.{module_name}")
        with TemporaryDirectory() as directory:
            for result in module.run_benchmarks(Path(directory)):
                result.print_row()


if __name__ == "__main__":
    main()
