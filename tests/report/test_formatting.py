"""Tests of the formatting of numbers and times."""

import pytest

from morfast.periods import DAY, HOUR, MINUTE, SECOND, Period, parse_time
from morfast.report.formatting import TimeFormatter, format_number, format_percent

HALF_HOUR_BEFORE_DST_ENDS_NS = parse_time("2026-10-25T00:30Z")


@pytest.mark.parametrize(
    ("value", "expected"), [(0, "0"), (-41.26, "−41.3"), (12345.6, "12,346"), (0.00123, "0.00123"), (2.1e-6, "2.10e−6")]
)
def test_numbers_have_three_significant_digits(value, expected):
    assert format_number(value) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(0, "0%"), (1e-5, "<0.1%"), (0.004, "0.4%"), (0.9, "90%"), (0.9999, ">99.9%"), (None, "–")],
)
def test_a_fraction_is_never_rounded_to_0_or_100_percent(fraction, expected):
    assert format_percent(fraction) == expected


@pytest.mark.parametrize(
    ("duration_ns", "expected"),
    [
        (MINUTE + SECOND, "2026-10-25 02:30 to 02:32 CEST"),
        (HOUR, "2026-10-25 02:30 CEST to 02:30 CET"),
        (DAY, "2026-10-25 02:30 CEST to 2026-10-26 01:30 CET"),
    ],
)
def test_a_period_repeats_the_date_and_zone_only_if_they_change(duration_ns, expected):
    period = Period(HALF_HOUR_BEFORE_DST_ENDS_NS, HALF_HOUR_BEFORE_DST_ENDS_NS + duration_ns)
    assert TimeFormatter("Europe/Amsterdam").format_period(period) == expected


def test_the_utc_offset_includes_daylight_saving_time():
    assert TimeFormatter("Europe/Amsterdam").get_utc_offset(HALF_HOUR_BEFORE_DST_ENDS_NS) == (2 * HOUR, "UTC+02:00")


def test_a_fixed_offset_is_named_in_the_text():
    assert TimeFormatter("-03:30").format_second(HALF_HOUR_BEFORE_DST_ENDS_NS) == "2026-10-24 21:00:00 UTC-03:30"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("From 2026-03-29 00:30 UTC to 2026-03-29 22:30 UTC.", "From 2026-03-29 01:30 CET to 2026-03-30 00:30 CEST."),
        ("At 2026-13-45 00:30 UTC.", "At 2026-13-45 00:30 UTC."),
        ("At 2026-03-01 00:30 UTC+02:00.", "At 2026-03-01 00:30 UTC+02:00."),
    ],
)
def test_only_valid_utc_times_in_a_sentence_are_localised(text, expected):
    assert TimeFormatter("Europe/Amsterdam").localise_times(text) == expected
