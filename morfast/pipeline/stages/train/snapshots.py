"""Loads the snapshots of a structure's source, and its crossings in time."""

import xarray as xr

from morfast.context import StructureContext
from morfast.io.fe_results import read_snapshots
from morfast.pipeline.stages.train.campaign import load_campaign_snapshots
from morfast.queries.training_inputs import find_crossing_rate, find_site_rate, find_source_rate
from morfast.sensing.reduction.superposition import SuperposedSource
from morfast.settings.fleet import SourceSettings
from morfast.structural.deck import generate_deck_snapshots
from morfast.structural.deck_crossings import DeckCrossings
from morfast.structural.influence_crossings import InfluenceCrossings
from morfast.structural.influence_surfaces import generate_influence_snapshots
from morfast.structural.modes import generate_modal_snapshots


def load_source_snapshots(context: StructureContext) -> xr.Dataset:
    """Read or generate the snapshots of the structure's source, or raise an InputError if it has no source."""
    match context.settings.source:
        case SourceSettings(snapshots=str(location)):
            return read_snapshots(location, context.settings.encoding)
        case SourceSettings(influence=influence) if influence and influence.modes:
            site_rate_hz = find_source_rate(context, influence)
            return InfluenceCrossings.create(influence, site_rate_hz, context.settings.encoding).generate_snapshots()
        case SourceSettings(influence=influence) if influence:
            return generate_influence_snapshots(influence, context.settings.encoding)
        case SourceSettings(deck=deck) if deck:
            return generate_deck_snapshots(deck, context.settings.encoding)
        case SourceSettings(modes=modes) if modes:
            return generate_modal_snapshots(modes, find_site_rate(context), context.settings.encoding)
        case SourceSettings(campaign=campaign) if campaign:
            return load_campaign_snapshots(context, campaign)
    raise context.create_error(
        "the fleet file gives it no `source`; add one with `snapshots`, `influence`, `modes`, `deck` or `campaign`"
    )


def load_source_crossings(context: StructureContext) -> SuperposedSource | None:
    """Return the source's moving traffic, or None if it has none, or the site's rate is unknown or too low."""
    source = context.settings.source
    if source is None or not (rate_hz := find_crossing_rate(context, source)):
        return None
    if source.influence:
        site_rate_hz = find_source_rate(context, source.influence)
        return InfluenceCrossings.create(source.influence, site_rate_hz, context.settings.encoding)
    return DeckCrossings.create(source.deck, rate_hz, context.settings.encoding) if source.deck else None
