"""Tests of the report directory: manifests and issued copies."""

import json

import pytest

from morfast.assessment.findings import Reason, Status
from morfast.periods import DAY, MINUTE, Period
from morfast.report.indicators import SummaryIndicator
from morfast.report.output_directory import ReportDirectory
from morfast.report.page_metadata import FleetPageMetadata, StructurePageMetadata
from morfast.report.summary import StructureSummary


@pytest.fixture
def directory(tmp_path):
    return ReportDirectory(tmp_path)


def create_page_metadata(structure, report_id):
    reasons = [Reason(Status.NO_ACTION, "data", "healthy", "Healthy.")]
    indicators = [SummaryIndicator("Data", "good", "Current", "last 12:00")]
    summary = StructureSummary(structure, reasons, "May", "Same.", indicators, {"stale": False}, has_page=True)
    return StructurePageMetadata(report_id, Period(0, DAY), "f00d", "Version 1", summary)


def issue_report(directory, report_id, now_ns):
    metadata = FleetPageMetadata(report_id, "healthy")
    directory.write_fleet_page(metadata, {"index.html": report_id.encode()})
    return directory.issue_copy(metadata, ["a", "b"], now_ns)


def test_an_issued_copy_is_unaffected_by_later_pages(directory):
    directory.write_structure_page(create_page_metadata("a", "1"), {"index.html": b"old", "alarms.csv": b"old"})
    first = issue_report(directory, "first", DAY)
    directory.write_structure_page(create_page_metadata("a", "2"), {"index.html": b"new"})
    second = issue_report(directory, "second", DAY + MINUTE)

    assert directory.list_issued_copies() == [first, second]
    assert (first / "structures/a/index.html").read_text() == "old"
    assert (second / "structures/a/index.html").read_text() == "new"
    assert (first / "structures/a/alarms.csv").exists()
    assert not (second / "structures/a/alarms.csv").exists()
    assert not (directory.root / "structures/a/alarms.csv").exists()


def test_issued_copies_share_unchanged_files_with_each_other_but_not_with_the_latest_page(directory):
    directory.write_structure_page(create_page_metadata("b", "1"), {"index.html": b"same"})
    first = issue_report(directory, "first", DAY)
    second = issue_report(directory, "second", DAY + MINUTE)
    (directory.root / "structures/b/index.html").write_text("edited")

    assert (first / "structures/b/index.html").samefile(second / "structures/b/index.html")
    assert (second / "structures/b/index.html").read_text() == "same"


def test_a_scheduled_copy_is_due_once_a_day_and_on_a_change_of_status(directory):
    assert directory.is_copy_due(FleetPageMetadata("1", "healthy"), DAY)
    issue_report(directory, "1", DAY)
    assert not directory.is_copy_due(FleetPageMetadata("2", "healthy"), DAY + MINUTE)
    assert directory.is_copy_due(FleetPageMetadata("2", "alarm"), DAY + MINUTE)
    assert directory.is_copy_due(FleetPageMetadata("2", "healthy"), 2 * DAY)


def test_a_page_with_a_missing_file_has_no_metadata(directory):
    metadata = create_page_metadata("a", "1")
    directory.write_structure_page(metadata, {"index.html": b"page"})
    assert directory.read_structure_metadata("a") == metadata
    (directory.root / "structures/a/index.html").unlink()
    assert directory.read_structure_metadata("a") is None


@pytest.mark.parametrize("manifest", ["", "{}", '[["index.html"], {"id": "1"}]', '[["index.html"], 7]'])
def test_a_page_with_an_invalid_manifest_has_no_metadata(directory, manifest):
    directory.write_structure_page(create_page_metadata("a", "1"), {"index.html": b"page"})
    (directory.root / "structures/a/.written.json").write_text(manifest)
    assert directory.read_structure_metadata("a") is None


def test_manifests_have_the_released_keys(directory):
    directory.write_fleet_page(FleetPageMetadata("1", "beef"), {"index.html": b""})
    directory.write_structure_page(create_page_metadata("a", "2"), {"index.html": b""})
    assert (directory.root / ".written.json").read_text() == '[["index.html"],{"id":"1","standing":"beef"}]'
    assert json.loads((directory.root / "structures/a/.written.json").read_text())[1] == {
        "id": "2",
        "period": {"start": 0, "end": DAY},
        "inputs": "f00d",
        "model": "Version 1",
        "summary": {
            "name": "a",
            "reasons": [{"status": "No action", "kind": "data", "key": "healthy", "text": "Healthy."}],
            "period": "May",
            "change": "Same.",
            "facts": [{"label": "Data", "tone": "good", "value": "Current", "note": "last 12:00"}],
            "figures": {"stale": False},
            "has_page": True,
            "timezone": None,
        },
    }
