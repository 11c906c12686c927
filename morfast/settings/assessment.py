"""The `assessment` section: thresholds for peaks, fatigue and alarms."""

from pydantic import Field

from morfast.settings.base import SettingsSection


class AssessmentSettings(SettingsSection):
    """Thresholds for peaks, fatigue and alarms. docs/assessment.md and docs/health.md describe each."""

    FINGERPRINT_KEYS = (
        "paths",
        "events",
        "limit_probability",
        "remaining_years",
        "stale_hours",
        "availability",
        "gauge_change",
        "structural_change",
    )

    paths: int = Field(50, ge=10, le=1000)
    events: int = Field(5, ge=1, le=50)
    limit_probability: float = Field(0.05, gt=0, le=1)
    remaining_years: float = Field(10, ge=0)
    stale_hours: float = Field(26, gt=0)
    availability: float = Field(0.9, ge=0, le=1)
    gauge_change: float = Field(0.1, gt=0, lt=1)
    structural_change: float = Field(0.005, gt=0, lt=1)
    change_per_kelvin: float = Field(0.004, ge=0, lt=1)
