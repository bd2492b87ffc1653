"""A record: the files and the data that are stored under a key."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine import formats
from modelbuild.engine.store import digests

DIGEST = re.compile("[0-9a-f]{64}")


@dataclass(frozen=True)
class Record:
    key: str
    files: dict[str, str] = field(default_factory=dict)
    """Relative path to digest."""
    data: dict[str, Any] = field(default_factory=dict)
    borrowed: bool = False
    """It came from a shared cache, and its files are fetched only when they are needed."""

    def encode(self) -> bytes:
        body = {"format": formats.FORMAT, **vars(self)}
        return json.dumps({**body, "checksum": digests.of_data(body)}, indent=1).encode()

    @classmethod
    def decode(cls, key: str, text: bytes) -> "Record":
        """Raises BuildError for a record that is damaged, misplaced, unsafe or from a later release."""
        from modelbuild.engine.archives import is_inside

        what = f"the record {key[:12]}"
        try:
            body = json.loads(text)
            formats.check(body["format"], what)
            is_whole = body.pop("checksum") == digests.of_data(body) and body["key"] == key
            record = cls(key, dict(body["files"]), dict(body["data"]), body["borrowed"])
            is_safe = all(is_inside(name) and DIGEST.fullmatch(sha) for name, sha in record.files.items())
        except (ValueError, TypeError, KeyError):
            is_whole = False
        if not is_whole:
            raise BuildError(f"{what} is damaged.")
        if not is_safe:
            raise BuildError(f"{what} names a file outside its folder.")
        return record


def record_path(key: str) -> str:
    """In a store and in a shared cache alike."""
    return f"records/{key[:2]}/{key}.json"


def object_path(digest: str) -> str:
    return f"objects/{digest[:2]}/{digest}"
