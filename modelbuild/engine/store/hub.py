"""Models on the Hugging Face hub: the commit that a branch is at, and the files that are needed of it."""

import fnmatch
import re
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine.store import digests
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.filesystems import SILENT_SECONDS, cause
from modelbuild.engine.store.records import Record

SCHEME = "hf://"
SETTINGS = ("config.json", "*processor_config.json")
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
"""A repository may hold both. The first is taken, with its index if it is in shards."""


class Hub:
    """With `update`, a branch is looked up anew, once, whatever the store remembers of it."""

    def __init__(self, cache: Cache, offline: bool, update: bool) -> None:
        self._cache = cache
        self._offline = offline
        self._update = update
        self._seen: set[str] = set()

    def revision(self, url: str, ref: str) -> tuple[str, list[str]]:
        """The commit that `ref` was at when it was first looked up, and the names of its files."""
        key, cache = _key(url, ref), self._cache
        is_commit = bool(re.fullmatch("[0-9a-f]{40}", ref))
        with cache.store.lock(key):
            is_stale = self._update and not is_commit and key not in self._seen
            record = None if is_stale else cache.local(key) or (cache.borrow(key) if is_commit else None)
            if record is None:
                record = Record(key, data=self._look_up(url, ref))
                cache.store.save(record)
                cache.save(Record(_key(url, record.data["commit"]), data=record.data))
            self._seen.add(key)
        return record.data["commit"], record.data["files"]

    def _look_up(self, url: str, ref: str) -> dict[str, Any]:
        if self._offline:
            raise BuildError(f"{url} is not in the store, and the build is offline.")
        import huggingface_hub

        try:
            info = huggingface_hub.model_info(url.removeprefix(SCHEME), revision=ref, timeout=SILENT_SECONDS)
        except Exception as error:  # the hub's client raises those of its HTTP library too
            raise BuildError(
                f"cannot look up {url} at {ref}: {cause(error)}.\n"
                "Check the name. A private or gated model needs HF_TOKEN."
            ) from None
        names = sorted(file.rfilename for file in info.siblings or () if "/" not in file.rfilename)
        weights = next(filter(None, (fnmatch.filter(names, pattern) for pattern in WEIGHTS)), None)
        if not weights:
            raise BuildError(f"{url} has neither model.safetensors nor pytorch_model.bin.")
        settings = [name for pattern in SETTINGS for name in fnmatch.filter(names, pattern)]
        return {"commit": info.sha, "files": [*settings, *weights]}


def _key(url: str, ref: str) -> str:
    return digests.of_data(["hub", url, ref])
