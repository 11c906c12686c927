"""Records: JSON objects that end in a CRC-32 of their content. Those that morfast 0.2.0 wrote have none."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from morfast.store.backend.object_store import ObjectStore, encode_json

type RecordSchema = Mapping[str, type]
"""The type of each required key. Only a record without a checksum is validated against it."""

_CHECKSUM_KEY = "crc32"


def encode_record(record: Mapping[str, Any]) -> bytes:
    """Encode a non-empty `record` as compact JSON, with its checksum as the last key."""
    body = encode_json(dict(record))[:-1]
    return body + _format_trailer(body)


def read_record(objects: ObjectStore, key: str, schema: RecordSchema) -> dict[str, Any] | None:
    """Read and validate a record.

    Args:
        objects: The store.
        key: The record's key.
        schema: What a record without a checksum must hold.

    Returns:
        The record without its checksum, or None if it does not exist.

    Raises:
        DamagedStoreError: If the record is invalid.
    """
    content = objects.read_bytes(key)
    if content is None:
        return None
    try:
        record = json.loads(content)
    except ValueError:
        raise objects.create_corruption_error(key, "is not valid JSON") from None
    if not isinstance(record, dict) or not record:
        raise objects.create_corruption_error(key, "is empty or not a JSON object")
    if _CHECKSUM_KEY in record:
        # The second test accepts a record that an editor has only indented.
        if not _has_valid_trailer(content) and not _has_valid_trailer(encode_json(record)):
            raise objects.create_corruption_error(key, "fails its checksum")
        del record[_CHECKSUM_KEY]
        return record
    for name, expected_type in schema.items():
        if not isinstance(record.get(name), expected_type):
            raise objects.create_corruption_error(key, f"has no valid `{name}`")
    return record


def _format_trailer(body: bytes) -> bytes:
    return f',"{_CHECKSUM_KEY}":"{zlib.crc32(body):08x}"}}'.encode()


def _has_valid_trailer(content: bytes) -> bool:
    body_length = len(content) - len(_format_trailer(b""))
    return content[body_length:] == _format_trailer(content[:body_length])
