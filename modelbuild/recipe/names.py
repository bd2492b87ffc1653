"""What a recipe may be called. Its name is a doit task, a folder and the start of file names."""

import re

from modelbuild.api.errors import BuildError

DOIT_COMMANDS = "build clean dumpdb forget help ignore info list reset-dep run strace tabcompletion".split()  # noqa: SIM905
MOST_BYTES = 200


def check(name: str) -> None:
    if name in DOIT_COMMANDS:
        raise BuildError(f'the name "{name}" is reserved: it is one of doit\'s commands. Rename the file.')
    if bad := re.search(r"[=:*?\[\]/\\\x00-\x1f]", name):
        raise BuildError(f"a recipe's name cannot hold {bad[0]!r}, as {name[:MOST_BYTES]!r} does.")
    if not name or name[0] in "._-":
        raise BuildError(f'a recipe\'s name cannot be empty or start with ".", "_" or "-", as "{name}" does.')
    if len(name.encode(errors="replace")) > MOST_BYTES:
        raise BuildError(f"a recipe's name is limited to {MOST_BYTES} bytes.")
