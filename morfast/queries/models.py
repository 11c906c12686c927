"""The stored versions of a structure's model. Each is deserialised once in each process."""

from collections.abc import Mapping
from dataclasses import dataclass
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

from cachetools import LRUCache, cached

from morfast.context import StructureContext
from morfast.store import compute_fingerprint, open_store
from morfast.store.instrumentation import Instrumentation

if TYPE_CHECKING:
    from morfast.store.model_serialisation import Model

MODEL_DOCUMENT = "model"

# The caches hold several entries, because a worker alternates between the jobs of many structures.
MODEL_CACHE_BYTES = 2**30
INSTRUMENTATION_CACHE_BYTES = 2**28

# These allowances stand for the parts of a cache entry that are not measured.
_MODEL_OVERHEAD_BYTES = 2**24
_INSTRUMENTATION_OVERHEAD_BYTES = 2**18


@dataclass(frozen=True)
class ModelRecord:
    """One version of the store's model document.

    Attributes:
        version: The version number, from 1.
        fingerprint: The fingerprint of the model together with its instrumentation.
        inputs: The fingerprints of the train job that made this version.
        training_fingerprint: The fingerprint of only those inputs that the fitted model depends on.
        method: The training method.
        scores: The model's held-out scores.
        model_blob: The name of the blob that holds the model.
        instrumentation_blob: The name of the blob that holds the instrumentation.
        look_around_ns: The model's look-around, which planning needs without loading the model.
    """

    version: int
    fingerprint: str
    inputs: Mapping[str, str]
    training_fingerprint: str
    method: str
    scores: Mapping[str, Any]
    model_blob: str
    instrumentation_blob: str
    look_around_ns: int = 0

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Read a record from its stored form."""
        return cls(
            version=document["version"],
            fingerprint=document["fingerprint"],
            inputs=document["inputs"],
            training_fingerprint=document["trained_on"],
            method=document["method"],
            scores=document["scores"],
            model_blob=document["model"],
            instrumentation_blob=document["layout"],
            look_around_ns=document.get("look_around_ns", 0),
        )

    def has_blobs(self, context: StructureContext) -> bool:
        """Return whether the store of `context` still has this version's model and instrumentation."""
        return all(map(context.store.has_blob, (self.model_blob, self.instrumentation_blob)))

    def to_document(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "trained_on": self.training_fingerprint,
            "method": self.method,
            "scores": self.scores,
            "model": self.model_blob,
            "version": self.version,
            "inputs": dict(self.inputs),
            "layout": self.instrumentation_blob,
            "fingerprint": self.fingerprint,
            **({"look_around_ns": self.look_around_ns} if self.look_around_ns else {}),
        }


@dataclass(frozen=True)
class _BlobAddress:
    store_location: str
    structure_name: str
    blob_name: str

    def read_bytes(self) -> bytes:
        return open_store(self.store_location).get_structure(self.structure_name).get_blob(self.blob_name)


@dataclass(frozen=True)
class ModelVersion(Instrumentation):
    """One version of a model, with its instrumentation. `fingerprint` covers both."""

    version: int
    fingerprint: str
    model_address: _BlobAddress
    look_around_ns: int = 0

    @property
    def model(self) -> Model:
        """The fitted model, which is loaded on first use."""
        return _load_model(self.model_address)

    @property
    def sensor_channels(self) -> list[str]:
        """The gauges that feed the estimate, in the model's order. This does not load the model."""
        return list(dict.fromkeys(self.sensors["channel"].tolist()))

    @property
    def check_channels(self) -> list[str]:
        """The gauges that only check the estimate."""
        return list(dict.fromkeys(self.checks.channel))


def find_model_record(context: StructureContext) -> ModelRecord | None:
    """Return the record of the current model, or None if the structure has no source or has not been trained."""
    if context.settings.source is None:
        return None
    document = context.store.get_document(MODEL_DOCUMENT).get_latest()
    return None if document is None else ModelRecord.from_document(document)


def list_model_records(context: StructureContext) -> list[ModelRecord]:
    """Return the record of every version of the model, oldest first."""
    documents = context.store.get_document(MODEL_DOCUMENT).list_versions()
    return [ModelRecord.from_document(document) for document in documents]


def find_current_model(context: StructureContext) -> ModelVersion | None:
    """Return the current model, or None if the structure has no source or has not been trained."""
    record = find_model_record(context)
    return None if record is None else load_model_version(context, record)


def get_current_model(context: StructureContext) -> ModelVersion:
    """Return the current model, or raise an InputError if there is none."""
    current = find_current_model(context)
    if current is None:
        remedy = "run `morfast train` first" if context.settings.source else "give it a `source` and `sensors`"
        raise context.create_error(f"there is no model yet; {remedy}")
    return current


def load_model_version(context: StructureContext, record: ModelRecord) -> ModelVersion:
    """Load the version of the model that a record describes.

    Args:
        context: The structure.
        record: One of the structure's model records.

    Returns:
        The version, with its instrumentation in memory.
    """
    instrumentation = _load_instrumentation(
        _BlobAddress(context.store_location, context.name, record.instrumentation_blob)
    )
    return ModelVersion(
        sensors=instrumentation.sensors,
        checks=instrumentation.checks,
        hotspots=instrumentation.hotspots,
        hotspot_table=instrumentation.hotspot_table,
        mesh=instrumentation.mesh,
        version=record.version,
        fingerprint=record.fingerprint,
        model_address=_BlobAddress(context.store_location, context.name, record.model_blob),
        look_around_ns=record.look_around_ns,
    )


# Each size is capped at that of its cache, which would otherwise refuse the largest entries.
def _estimate_model_bytes(model: Model) -> int:
    return min(model.basis.modes.nbytes + _MODEL_OVERHEAD_BYTES, MODEL_CACHE_BYTES)


def _estimate_instrumentation_bytes(instrumentation: Instrumentation) -> int:
    return min(instrumentation.mesh.nbytes + _INSTRUMENTATION_OVERHEAD_BYTES, INSTRUMENTATION_CACHE_BYTES)


@cached(LRUCache(MODEL_CACHE_BYTES, _estimate_model_bytes), lock=Lock())
def _load_model(address: _BlobAddress) -> Model:
    # This imports torch, which takes seconds and which a run with nothing to compute does not need.
    from morfast.store.model_serialisation import deserialise_model

    return deserialise_model(address.read_bytes())


@cached(LRUCache(INSTRUMENTATION_CACHE_BYTES, _estimate_instrumentation_bytes), lock=Lock())
def _load_instrumentation(address: _BlobAddress) -> Instrumentation:
    return _parse_instrumentation(address.read_bytes())


# Structures of one design have the same instrumentation, whose parsing takes longer than all of their checks.
@cached(LRUCache(INSTRUMENTATION_CACHE_BYTES, _estimate_instrumentation_bytes), key=compute_fingerprint, lock=Lock())
def _parse_instrumentation(content: bytes) -> Instrumentation:
    return Instrumentation.from_bytes(content)
