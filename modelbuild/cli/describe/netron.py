"""Serving Netron's page, and one model for it, on loopback.

Netron's own server would offer the model's whole folder, and its page would look up the visitor's
country and send usage data.
"""

from __future__ import annotations

import html
import importlib.resources
import mimetypes
import re
import secrets
import shutil
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

HOST = "127.0.0.1"


class Server(ThreadingHTTPServer):
    """Serves `files` by name, of which the first is the model, under a path that cannot be guessed.

    The path keeps out other users of the machine, and web pages that are open in the same browser.
    """

    def __init__(self, files: Mapping[str, Path], port: int) -> None:
        super().__init__((HOST, port), _Handler)
        self.root = f"/{secrets.token_urlsafe(12)}/"
        self.url = f"http://{HOST}:{self.server_port}{self.root}"
        assets = Path(str(importlib.resources.files("netron")))
        self.files = {path.name: path for path in assets.iterdir() if path.is_file()}
        self.files.update((f"data/{name}", path) for name, path in files.items())
        self.page = _page(self.files.pop("index.html"), next(iter(files)))


def _page(index: Path, model: str) -> bytes:
    """Version 0.0.0 is Netron's mark for a copy that sends no usage data. With no date it does not expire."""
    tags = {"type": "Python", "version": "0.0.0", "file": f"data/{quote(model)}", "identifier": model}
    meta = "".join(f'<meta name="{name}" content="{html.escape(value)}">' for name, value in tags.items())
    page = re.sub(r'<meta name="(version|date)"[^>]*>', "", index.read_text(encoding="utf-8"))
    return page.replace("<title>", f"{meta}<title>", 1).encode()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        file = self.server.files.get(path.removeprefix(self.server.root))
        if path == self.server.root:
            self._begin("text/html; charset=utf-8", len(self.server.page))
            self.wfile.write(self.server.page)
        elif file and file.is_file():
            self._begin(mimetypes.guess_type(path)[0] or "application/octet-stream", file.stat().st_size)
            with file.open("rb") as source:
                shutil.copyfileobj(source, self.wfile)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _begin(self, kind: str, size: int) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(size))
        # The browser itself then refuses any request to another host, whatever a later Netron tries.
        self.send_header("Content-Security-Policy", "default-src 'self' 'unsafe-inline' data: blob:")
        # With this cookie Netron asks for no consent, and nothing is left to consent to.
        self.send_header("Set-Cookie", f"consent=1; Path={self.server.root}")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the terminal shows the address alone."""
