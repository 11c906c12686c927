from morfast.periods import DAY, format_time
from morfast.pipeline.runner import ALL_STAGES
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import BeamFleet
from tests.fixtures.stage_runs import run_pipeline

STAGES = ALL_STAGES[: ALL_STAGES.index("segment") + 1]


def get_file_index(day_index, hour):
    """Return the index of the file at an hour of a day, where day 0 is Monday 2 March 2026."""
    return 2 + 24 * day_index + hour


def test_the_days_of_a_week_share_the_hsmm_of_the_week_before(tmp_path):
    first_week = [get_file_index(day_index, hour) for day_index in range(3) for hour in (8, 9)]
    fleet = BeamFleet(tmp_path).write_fleet([*first_week, get_file_index(7, 8)])
    context = run_pipeline(fleet.fleet_file, STAGES)
    models = context.store.get_series(SeriesName.HSMM).list_windows()
    assert [model.period.duration_ns // DAY for model in models] == [1, 1, 1, 7]
    assert format_time(models[-1].period.start) == "2026-03-09T00:00:00Z"

    fleet.write_logger_file(get_file_index(9, 8))
    context = run_pipeline(fleet.fleet_file, STAGES)
    assert context.store.get_series(SeriesName.HSMM).list_windows() == models
    assert len(context.store.get_series(SeriesName.REGIMES).list_windows()) == 5
