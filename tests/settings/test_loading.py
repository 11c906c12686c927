from datetime import timedelta

import pytest

from morfast.errors import SettingsError
from morfast.settings.fleet import StructureSettings, TrainingSettings
from morfast.settings.loading import MAX_BYTES, load_fleet

FLEET = """\
store: store
structures:
  brücke:
    timezone: +01:00
    archives: logger/*.dat
    channels:
      NO: {gain: 2}
    reference: {start: 2026-03-01, end: 2026-03-08}
"""


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "fleet.yaml").write_text(text, encoding)
        return load_fleet(tmp_path / "fleet.yaml")

    return load_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_that_yaml_would_retype_stays_as_written(load_text, tmp_path, encoding):
    fleet = load_text(FLEET.replace("\n", "\r\n"), encoding)
    structure = fleet.structures["brücke"]
    assert (structure.timezone, list(structure.channels)) == ("+01:00", ["NO"])
    assert str(structure.reference.to_period(structure.timezone)) == "2026-02-28T23:00:00Z to 2026-03-07T23:00:00Z"
    assert (fleet.store, structure.archives) == (str(tmp_path / "store"), (str(tmp_path / "logger/*.dat"),))


def test_structures_share_settings_through_anchors(load_text):
    fleet = load_text("structures:\n  a: &a {archives: a, timezone: UTC}\n  b: {<<: *a, archives: b}")
    assert (fleet.structures["b"].timezone, fleet.structures["b"].archives[0][-2:]) == ("UTC", "/b")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("timezone", "timezon", "line 4: structures.brücke.timezon: unknown setting; did you mean 'timezone'"),
        ("+01:00", "Mars/Olympus", "line 4: .*unknown time zone"),
        ("    archives: logger/*.dat\n", "", "line 3: .*archives: this setting is required"),
        ("store: store", "store: a\nstore: b", "line 2: 'store' is given twice"),
        ("{gain: 2}", "{gain: 2", "line 8: not valid YAML"),
        ("2026-03-01", "01/03/2026", "line 8: .*write it as 2026-03-01"),
        ("2026-03-08", "2026-02-08", "line 8: .*must come after"),
        ("    channels", "    source: {}\n    channels", "line 6: .*give exactly one of"),
        ("store: store", "file: other.yaml", "line 1: file: unknown setting"),
        (FLEET, "", "expected settings"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(load_text, old, new, message):
    with pytest.raises(SettingsError, match=f"fleet.yaml: {message}"):
        load_text(FLEET.replace(old, new))


def test_yaml_tags_run_no_code(load_text, tmp_path):
    with pytest.raises(SettingsError):
        load_text(FLEET.replace("store: store", f"store: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]"))
    assert not (tmp_path / "made").exists()


ALIAS_EXPANSION = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    "text", ["a: " + "[" * 5000 + "]" * 5000, "a: &a [*a]", ALIAS_EXPANSION, "#" * (MAX_BYTES + 1)], ids=range(4)
)
def test_files_past_the_limits_are_refused(load_text, text):
    with pytest.raises(SettingsError, match=r"more than|at most"):
        load_text(text)


def test_schedules_are_intervals_or_cron(load_text):
    fleet = load_text(FLEET + "operations: {schedules: {ingest: 90 s, reconstruct: 2 Hours, report: 0 6 * * *}}")
    assert list(fleet.operations.schedules.values()) == [timedelta(seconds=90), timedelta(hours=2), "0 6 * * *"]
    with pytest.raises(SettingsError, match="give an interval"):
        load_text(FLEET + "operations: {schedules: {run: often}}")


def test_a_new_optional_setting_changes_the_fingerprint_only_where_it_is_set():
    class ExtendedTraining(TrainingSettings):
        epochs: int = 3

    expected = TrainingSettings().get_fingerprint_values()
    assert expected == {"method": "auto", "seed": 0, "steps": None}
    assert ExtendedTraining().get_fingerprint_values() == expected
    assert ExtendedTraining(epochs=4).get_fingerprint_values() == expected | {"epochs": 4}


def test_nested_sections_contribute_their_fingerprint_values():
    settings = StructureSettings(archives="a", channels={"S1": {"changes": [{"start": "2026-01-01"}]}})
    values = settings.get_fingerprint_values()
    assert "encoding" not in values
    assert values["channels"]["S1"]["changes"][0]["start"] == "2026-01-01"
