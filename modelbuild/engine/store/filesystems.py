"""Transfers with fsspec: time limits that suit a build, retries, and why one failed."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

from modelbuild.api.errors import BuildError, require
from modelbuild.engine.addresses import redacted

T = TypeVar("T")

CONNECT_SECONDS = 15
SILENT_SECONDS = 120
"""How long a server may send nothing. A whole transfer has no limit."""
PAUSES = (0.25, 0.75, 2.0)
"""Seconds before each further attempt, unless the server asks for more."""
LONGEST_PAUSE = 30
BUSY = (408, 425, 429, 500, 502, 503, 504)
BROKEN = {"ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError", "TransportError"}
"""The base classes of a lost connection in Python, aiohttp, botocore and httpx, none of which is imported."""


def open_url(url: str) -> tuple[Any, str]:
    """The file system that holds `url`, and the path in it."""
    import fsspec

    options: dict[str, Any] = {}
    if url.startswith(("http://", "https://")):
        import aiohttp

        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS)
        # A signature covers the URL as it is written, so neither it nor a redirect is quoted again.
        client = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
        return fsspec.filesystem("http", encoded=True, client_kwargs=client), _sendable(url)
    if url.startswith("s3://"):
        require("s3fs", "s3")
        limits = {"connect_timeout": CONNECT_SECONDS, "read_timeout": SILENT_SECONDS}
        options = {"config_kwargs": limits | {"retries": {"max_attempts": 1}}}
    return fsspec.url_to_fs(url, **options)


def _sendable(url: str) -> str:
    """Quotes only what a request cannot hold, such as a space."""
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    path = re.sub(r"[^!-~]|%(?![0-9A-Fa-f]{2})", lambda match: quote(match[0]), path)
    return f"{scheme}://{host}{slash}{path}"


def retried(transfer: Callable[[], T], is_passing: Callable[[Exception], bool] | None = None) -> T:
    """Tries again after a fault that may pass: by default, a busy server or a lost connection."""
    for pause in PAUSES:
        try:
            return transfer()
        except Exception as error:  # each file system has its own
            if not (is_passing or _is_passing)(error):
                raise
            asked = str((getattr(error, "headers", None) or {}).get("Retry-After"))
            time.sleep(min(max(pause, int(asked) if asked.isdecimal() else 0), LONGEST_PAUSE))
    return transfer()


def _is_passing(error: Exception) -> bool:
    return is_busy(error) or not BROKEN.isdisjoint(_kinds(error))


def is_busy(error: Exception) -> bool:
    return _answer(error)[0] in BUSY


def is_denied(error: Exception) -> bool:
    """A plain 403, which S3 gives for a missing key to whoever may not list the bucket."""
    return _answer(error) in ((403, ""), (403, "403"), (403, "AccessDenied"))


def cause(error: Exception) -> str:
    """Why a transfer failed, with no credential in it."""
    kinds = _kinds(error)
    login = "authenticate with `hf auth login` or HF_TOKEN"
    if isinstance(error, BuildError):
        return str(error).rstrip(".")
    if "GatedRepoError" in kinds:
        return f"the repository is gated. Accept its terms on its page, and {login}"
    if "RepositoryNotFoundError" in kinds:
        return f"the repository is private, or does not exist. If it is private, {login}"
    if "RevisionNotFoundError" in kinds:
        return "the repository has no such branch, tag or commit"
    if "HfHubHTTPError" in kinds and _answer(error)[0] in (401, 403):
        return f"access is refused: {login}"
    if isinstance(error, FileNotFoundError):
        return "it is not there"
    if "ClientPayloadError" in kinds:
        return "the transfer was cut short"
    return redacted(" ".join(str(error).split()).rstrip(".")[:300]) or type(error).__name__


def _answer(error: Exception) -> tuple[int | None, str]:
    """The HTTP status behind an error of aiohttp, httpx or botocore, and S3's code for it."""
    for one in _chain(error):
        response = getattr(one, "response", None)
        if isinstance(response, dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status, response.get("Error", {}).get("Code", "")
        if status := getattr(one, "status", None) or getattr(response, "status_code", None):
            return status, ""
    return None, ""


def _kinds(error: Exception) -> set[str]:
    return {kind.__name__ for one in _chain(error) for kind in type(one).__mro__}


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
