"""Paths and URLs as they may be shown or kept: with no credential, and nothing of this machine."""

import hashlib
import re
from pathlib import PureWindowsPath

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(\w://[^\s?]*)\?(?!#)([^\s'\"]+)")


def redacted(text: str) -> str:
    """`text` without the user and password of any URL in it. A query gives way to a short digest."""
    return _QUERY.sub(
        lambda match: f"{match[1]}?#{hashlib.sha256(match[2].encode()).hexdigest()[:8]}",
        _CREDENTIALS.sub("", text),
    )


def local_path(address: str) -> str | None:
    """The path that `address` names on this machine, if it is not a download."""
    if address.startswith("file://"):
        from urllib.request import url2pathname

        return url2pathname(address.removeprefix("file://"))
    return None if "://" in address else address


def label(address: str) -> str:
    """What a manifest or a lock file calls `address`. Of an absolute path only the last part is kept."""
    path = local_path(address)
    if path is None:
        return redacted(address)
    # Windows' rules know the absolute paths of both systems.
    return f".../{PureWindowsPath(path).name}" if PureWindowsPath(path).root else path
