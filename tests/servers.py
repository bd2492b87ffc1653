"""Servers on loopback, for the tests that download."""

import contextlib
import functools
import http.server
import socket
import threading
import time


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        if status := self.server.refusal(self.path):
            self.send_error(status)
        elif target := self.server.redirects.get(self.path):
            self.send_response(302)
            self.send_header("Location", target)
            self.end_headers()
        else:
            super().do_GET()

    def copyfile(self, source, outputfile):
        data = source.read()
        outputfile.write(data[: len(data) // 2] if self.server.cuts_short else data)


@contextlib.contextmanager
def web(folder):
    """Serves `folder` at `.url`, and lists the requests in `.asked`. `.cuts_short` halves each file.

    `.refusal(path)` may give an error's status, and `.redirects` has the paths that lead elsewhere.
    """
    folder.mkdir(parents=True, exist_ok=True)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
    server.url, server.folder = f"http://127.0.0.1:{server.server_port}", folder
    server.asked, server.cuts_short = [], False
    server.refusal, server.redirects = lambda path: None, {}
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
