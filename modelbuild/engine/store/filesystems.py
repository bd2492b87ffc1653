"""Opening a URL with fsspec, with time limits that suit a build."""

from typing import Any

from modelbuild.api.errors import BuildError, require
from modelbuild.engine.addresses import redacted

CONNECT_SECONDS = 15
SILENT_SECONDS = 120
"""How long a server may send nothing. A whole transfer has no limit."""


def open_url(url: str) -> tuple[Any, str]:
    """The file system that holds `url`, and the path in it."""
    import fsspec

    options: dict[str, Any] = {}
    if url.startswith(("http://", "https://")):
        import aiohttp

        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS)
        options = {"client_kwargs": {"timeout": timeout, "trust_env": True}}
    elif url.startswith("s3://"):
        require("s3fs", "s3")
        limits = {"connect_timeout": CONNECT_SECONDS, "read_timeout": SILENT_SECONDS}
        options = {"config_kwargs": limits | {"retries": {"max_attempts": 1}}}
    return fsspec.url_to_fs(url, **options)


def cause(error: Exception) -> str:
    """Why a transfer failed, with no credential in it."""
    if isinstance(error, BuildError):
        return str(error).rstrip(".")
    if isinstance(error, FileNotFoundError):
        return "it is not there"
    if type(error).__name__ == "ClientPayloadError":
        return "the transfer was cut short"
    return redacted(" ".join(str(error).split()).rstrip(".")[:300]) or type(error).__name__
