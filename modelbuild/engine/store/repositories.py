"""Git repositories, which are kept in the store as a tar file for each commit."""

import os
import re
import subprocess
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.engine.addresses import redacted
from modelbuild.engine.store import digests
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.filesystems import retried
from modelbuild.engine.store.records import Record

PASSING = re.compile(r"error: (408|429|5\d\d)|RPC failed|early EOF|timed out|reset by peer|Empty reply")
"""What git says of a fault that another attempt may not meet."""


class Repositories:
    """With `update`, a branch is looked up anew, once, whatever the store remembers of it."""

    def __init__(self, cache: Cache, offline: bool, update: bool) -> None:
        self._cache = cache
        self._offline = offline
        self._update = update
        self._seen: set[str] = set()

    def commit(self, url: str, ref: str) -> str:
        """Where `ref` pointed when it was first looked up."""
        if re.fullmatch("[0-9a-f]{40}", ref):
            return ref
        key = digests.of_data(["branch", redacted(url), ref])
        with self._cache.store.lock(key):
            record = None if self._update and key not in self._seen else self._cache.local(key)
            if record is None:
                self._cache.store.save(record := Record(key, data={"commit": self._look_up(url, ref)}))
            self._seen.add(key)
        self._cache.store.record(_archive_key(record.data["commit"]))  # in use, so gc spares it
        return record.data["commit"]

    def archive(self, url: str, commit: str) -> Path:
        key = _archive_key(commit)
        store = self._cache.store
        with store.lock(key):
            record = self._cache.local(key)
            if record and (path := store.object(record.files["tar"])):
                return path
            with store.scratch() as folder:
                self._git(url, "init", "--bare", str(folder))
                self._git(url, "--git-dir", str(folder), "fetch", "--depth=1", "--", url, commit)
                self._git(url, "--git-dir", str(folder), "archive", "-o", str(folder / "tar"), commit)
                store.save(Record(key, {"tar": store.add(folder / "tar")}))
        return self.archive(url, commit)

    def _look_up(self, url: str, ref: str) -> str:
        lines = self._git(url, "ls-remote", "--", url, ref, f"{ref}^{{}}").splitlines()
        commits = {name: commit for commit, name in map(str.split, lines)}
        for name in (f"refs/heads/{ref}", f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", ref):
            if name in commits:
                return commits[name]
        raise BuildError(f'{redacted(url)} has no branch or tag "{ref}".')

    def _git(self, url: str, *arguments: str) -> str:
        if self._offline:
            raise BuildError(f"{redacted(url)} is not in the store, and the build is offline.")

        def run() -> str:
            environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
            done = subprocess.run(
                ["git", *arguments], capture_output=True, encoding="utf-8", errors="replace", env=environment
            )
            if done.returncode:
                said = done.stderr.strip().partition("\n")[0]
                raise BuildError(redacted(f"cannot fetch {url} with git: {said}"))
            return done.stdout

        return retried(run, lambda error: bool(PASSING.search(str(error))))


def _archive_key(commit: str) -> str:
    return digests.of_data(["commit", commit])
