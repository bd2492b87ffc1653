"""What a build was asked to do."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    rebuild: bool = False
    offline: bool = False
    locked: bool = False
    remote: str | None = field(default_factory=lambda: os.environ.get("MODELBUILD_REMOTE"))
    remote_read_only: bool = field(
        default_factory=lambda: (
            os.environ.get("MODELBUILD_REMOTE_READ_ONLY", "").lower() not in ("", "0", "false")
        )
    )
    scheduler: str | None = None
    keep_going: bool = False
    verbose: bool = False
    """Show what the steps print."""
    update: bool = False
    """Look up hub branches and unpinned URLs again."""
    dry: bool = False
    """Only look things up: a step that would have to run fails."""
