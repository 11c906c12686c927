"""The Prefect flow that writes the monthly reports."""

from pathlib import Path

from prefect import flow

from morfast.flows.fleet import PartialFailureError
from morfast.services.monthly_reports import write_monthly_reports
from morfast.settings.loading import load_fleet


@flow(name="morfast-monthly", persist_result=False)
def report_months(fleet_file: str) -> list[Path]:
    """Write the monthly reports of the fleet at `fleet_file` that are missing, and return the new files' paths.

    Raises:
        PartialFailureError: After all the work, if a report is due but could not be written.
    """
    fleet = load_fleet(fleet_file)
    result = write_monthly_reports(fleet, pdf=fleet.operations.pdf)
    if result.problems:
        raise PartialFailureError(result.problems, result.paths)
    return result.paths
