"""From a step's inputs as planned to what they hold now: for the key, and for the worker."""

import fnmatch
import glob
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import File, Files, Repository, Url
from modelbuild.engine import addresses, archives
from modelbuild.engine.build.services import Services
from modelbuild.engine.execute.request import Staged
from modelbuild.engine.store import digests, hub
from modelbuild.engine.store.absent import no_file
from modelbuild.engine.store.downloads import Progress, WrongDigest, file_name
from modelbuild.engine.store.watch import Watch


@dataclass(frozen=True)
class Resolved:
    identity: Any
    """For the key: content, with no name or path."""
    title: str
    """What to call it when it has changed."""
    sources: dict[str, str]
    stage: Callable[[Path], Staged]
    """Makes the content available, given a scratch folder. Nothing is fetched before this."""


class Resolver:
    """Resolves the inputs that come from outside the build, for one recipe. What it reads joins `watch`."""

    def __init__(self, recipe: str, services: Services, watch: Watch) -> None:
        self._recipe = recipe
        self._services = services
        self._watch = watch
        self._unpinned_urls: set[str] = set()

    def report(self, builds: bool) -> None:
        """Say whether the recipe built with what it downloaded."""
        for url in () if self._services.settings.dry else list(self._unpinned_urls):
            self._services.downloads.report(url, builds)

    def resolve(self, item: File | Files | Url | Repository, progress: Progress) -> Resolved:
        if isinstance(item, File):
            return self._path(item.path)
        if isinstance(item, Files):
            return self._files(item.patterns)
        if isinstance(item, Repository):
            is_model = item.url.startswith(hub.SCHEME)
            return self._hub_model(item, progress) if is_model else self._repository(item)
        whole = self.address(item.url, item.sha256, progress)
        return _member(whole, item.member) if item.member else whole

    def entry(self, name: str) -> str | None:
        """The digest of a file or a listing that project code used; None if it is absent."""
        self._watch.add(digests.entry_path(name))
        return self._services.store.digests.of_entry(name)

    def address(self, url: str, sha256: str | None, progress: Progress) -> Resolved:
        if path := addresses.local_path(url):
            resolved = self._path(path)
            if sha256 and (found := resolved.sources[addresses.label(path)]) != sha256:
                raise WrongDigest(url, sha256, found)
            return resolved
        label, name = addresses.label(url), file_name(url)
        digest = sha256 or self._unpinned(url, progress)
        self._services.store.hold(digest)

        def stage(_: Path) -> Staged:
            try:
                return Staged({name: self._services.downloads.fetch(url, digest, progress)}, is_folder=False)
            except WrongDigest as error:
                if sha256:
                    raise
                raise BuildError(
                    f"{error}\nIt has changed. `modelbuild lock --update` accepts that."
                ) from None

        return Resolved([PurePath(name).suffix, digest], label, {label: digest}, stage)

    def _unpinned(self, url: str, progress: Progress) -> str:
        services, label = self._services, addresses.label(url)
        if locked := services.pin(self._recipe, label):
            return locked
        digest = services.downloads.digest(url, progress)
        self._unpinned_urls.add(url)
        services.console.warn(
            f"{label} is not pinned. `modelbuild lock` pins it, as does a `sha256` of\n{digest}"
        )
        return digest

    def _path(self, path: str) -> Resolved:
        label = addresses.label(path)
        if os.path.isdir(path):
            paths = {
                PurePath(file).relative_to(path).as_posix(): Path(file)
                for file in self._watch.glob(f"{glob.escape(path)}/**")
            }
            identity = {name: self._digest(str(file)) for name, file in paths.items()}
            return Resolved(
                identity, path, {label: digests.of_data(identity)}, lambda _: Staged(paths, is_folder=True)
            )
        digest = self._digest(self._watch.add(path))
        staged = Staged({PurePath(path).name: Path(path)}, is_folder=False)
        return Resolved([PurePath(path).suffix, digest], path, {label: digest}, lambda _: staged)

    def _files(self, patterns: tuple[str, ...]) -> Resolved:
        paths: list[str] = []
        sources = {}
        for pattern in patterns:
            matches = self._watch.glob(f"{glob.escape(pattern)}/**" if os.path.isdir(pattern) else pattern)
            if not matches:
                raise BuildError(
                    f"no file matches {pattern}. A path is written from the recipe's own folder."
                )
            paths += matches
            sources[addresses.label(pattern)] = digests.of_data(list(map(self._digest, matches)))
        identity = [[PurePath(path).suffix, self._digest(path)] for path in paths]
        staged = Staged(
            {f"{index:06}/{PurePath(path).name}": Path(path) for index, path in enumerate(paths)},
            is_folder=True,
        )
        return Resolved(identity, ", ".join(patterns), sources, lambda _: staged)

    def _repository(self, item: Repository) -> Resolved:
        label, repositories = f"{addresses.label(item.url)}#{item.ref}", self._services.repositories
        commit = self._services.pin(self._recipe, label) or repositories.commit(item.url, item.ref)
        return Resolved(
            commit,
            label,
            {label: commit},
            lambda _: Staged({"repository.tar": repositories.archive(item.url, commit)}, is_folder=False),
        )

    def _hub_model(self, item: Repository, progress: Progress) -> Resolved:
        services, label = self._services, f"{item.url}#{item.ref}"
        commit, names = services.hub.revision(item.url, services.pin(self._recipe, label) or item.ref)
        urls = {name: f"{item.url}@{commit}/{name}" for name in names}
        identity = {
            name: services.pin(self._recipe, url) or services.downloads.digest(url, progress)
            for name, url in urls.items()
        }
        for digest in identity.values():
            services.store.hold(digest)

        def stage(_: Path) -> Staged:
            paths = {name: services.downloads.fetch(urls[name], identity[name], progress) for name in names}
            return Staged(paths, is_folder=True)

        sources = {label: commit} | {urls[name]: digest for name, digest in identity.items()}
        return Resolved(identity, label, sources, stage)

    def _digest(self, path: str) -> str:
        if digest := self._services.store.digests.of(path):
            return digest
        raise BuildError(no_file(path))


def matching(files: dict[str, str], patterns: tuple[str, ...]) -> dict[str, str]:
    """A pattern that matches a folder matches all that is in it."""
    return {
        name: digest
        for name, digest in files.items()
        if any(fnmatch.fnmatchcase(name, pattern + rest) for pattern in patterns for rest in ("", "/*"))
    }


def _member(archive: Resolved, member: str) -> Resolved:
    def stage(scratch: Path) -> Staged:
        ((name, file),) = archive.stage(scratch).files.items()
        (scratch / "archive").mkdir(parents=True)
        (named := scratch / "archive" / name).symlink_to(file.absolute())
        found = archives.member(named, member, scratch / "members")
        if found.is_file():
            return Staged({found.name: found}, is_folder=False)
        inside = sorted(path for path in found.rglob("*") if path.is_file())
        return Staged({path.relative_to(found).as_posix(): path for path in inside}, is_folder=True)

    return Resolved([archive.identity, member], archive.title, archive.sources, stage)
