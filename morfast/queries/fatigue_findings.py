"""The fatigue damage and the damage-equivalent loads of a period."""

from dataclasses import replace

import numpy as np

from morfast.assessment.equivalent_loads import EquivalentLoadCounter, evaluate_equivalent_load
from morfast.assessment.fatigue import FatigueDetail, create_unevaluated_fatigue, evaluate_fatigue
from morfast.assessment.findings import FatigueAssessment, Findings
from morfast.assessment.long_term_fatigue import add_remaining_life
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.aggregates.merged_statistics import PeriodStatistics
from morfast.queries.fatigue_counters import list_cycle_counters, list_fatigue_details
from morfast.queries.long_term_fatigue import evaluate_long_term
from morfast.queries.models import ModelVersion
from morfast.queries.period_statistics import list_fatigue_exposures


def add_fatigue_findings(
    context: StructureContext,
    model_version: ModelVersion,
    findings: Findings,
    period: Period,
    statistics: PeriodStatistics,
) -> Findings:
    """Return `findings` with each fatigue detail, shortest remaining life first, and each damage-equivalent load.

    Args:
        context: The structure.
        model_version: The model whose results are used.
        findings: The other findings of the period.
        period: The period.
        statistics: The merged statistics of `period`.
    """
    table = model_version.hotspot_table
    counters = list_cycle_counters(table)
    if not (counters and statistics.frame_count):
        details = list_fatigue_details(table)
        return replace(
            findings, fatigue=[create_unevaluated_fatigue(item, "there are no estimates") for item in details]
        )
    level = context.settings.interval
    exposures = list_fatigue_exposures(context, model_version, period, statistics)
    records = [(counter, record) for counter, (_, record) in zip(counters, exposures, strict=True)]
    long_terms = evaluate_long_term(context, model_version, period.end, records)
    fatigue = []
    loads = []
    for counter, (exposure, record), long_term in zip(counters, exposures, long_terms, strict=True):
        match counter:
            case EquivalentLoadCounter():
                loads.append(evaluate_equivalent_load(counter, exposure, long_term, level))
            case FatigueDetail():
                result = evaluate_fatigue(counter, exposure, record, level)
                if long_term and result.total_damage:
                    result = replace(result, long_term=add_remaining_life(long_term, result.total_damage))
                fatigue.append(result)
    return replace(findings, fatigue=sorted(fatigue, key=_get_median_remaining_years), equivalent_loads=loads)


def _get_median_remaining_years(result: FatigueAssessment) -> float:
    return result.governing_years.median if result.governing_years else np.inf
