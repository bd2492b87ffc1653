"""What the steps of one build share. A build with nothing to do never makes this."""

from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.engine.addresses import local_path
from modelbuild.engine.build.console import Console
from modelbuild.engine.build.settings import Settings
from modelbuild.engine.execute.local import LocalExecutor
from modelbuild.engine.execute.request import Executor
from modelbuild.engine.store import lockfile
from modelbuild.engine.store.cache import Cache
from modelbuild.engine.store.digests import Digests
from modelbuild.engine.store.downloads import Downloads
from modelbuild.engine.store.hub import Hub
from modelbuild.engine.store.layout import LOCK_FILE
from modelbuild.engine.store.local import Store
from modelbuild.engine.store.remote import Remote
from modelbuild.engine.store.repositories import Repositories


class Services:
    def __init__(self, settings: Settings, folder: Path, digests: Digests, console: Console) -> None:
        self.settings = settings
        self.console = console
        self.locked = lockfile.read()
        if settings.locked and not Path(LOCK_FILE).exists():
            raise BuildError(f"`--locked` needs {LOCK_FILE}. Run `modelbuild lock`, and commit the file.")
        self.store = Store(folder, digests, console.warn, settings.dry)
        url = settings.remote if not settings.offline or local_path(settings.remote or "") else None
        remote = Remote(url, settings.remote_read_only, self.store, console.warn) if url else None
        self.cache = Cache(self.store, remote)
        self.downloads = Downloads(self.cache, settings.offline, settings.update)
        self.repositories = Repositories(self.cache, settings.offline, settings.update)
        self.hub = Hub(self.cache, settings.offline, settings.update)
        self.built: set[str] = set()
        """The keys that this build has run, which `--rebuild` need not run twice."""
        local = LocalExecutor(self.store, settings.offline)
        self.executor: Executor = local
        if settings.scheduler:
            from modelbuild.engine.execute.cluster import ClusterExecutor

            self.executor = ClusterExecutor(
                settings.scheduler, self.cache, local, settings.offline, console.warn
            )

    def pin(self, recipe: str, label: str) -> str | None:
        """What the lock file fixes a branch or a URL to. A recipe that is only merged has its users' pins."""
        entries = [self.locked[recipe]] if recipe in self.locked else self.locked.values()
        pins = (entry["sources"][label] for entry in entries if label in entry["sources"])
        return None if self.settings.update else next(pins, None)

    def close(self) -> None:
        self.executor.close()
        if self.cache.remote:
            self.cache.remote.close()
        self.store.close()
