"""What a toolchain's own Python runs: `entry.py SCRIPT REQUEST REPLY`. It must stay valid Python 3.9."""

import json
import runpy
import sys
import traceback
from pathlib import Path

if __name__ == "__main__":
    script, request, reply = map(Path, sys.argv[1:])
    sys.path[0] = str(script.parent)
    try:
        answer = {"reply": runpy.run_path(str(script))["main"](json.loads(request.read_bytes()))}
    except Exception as error:
        traceback.print_exc()
        # The text of a KeyError is only the key.
        is_bare = isinstance(error, LookupError) or not str(error)
        answer = {"error": f"{type(error).__name__}: {error}".rstrip(": ") if is_bare else str(error)}
    reply.write_text(json.dumps(answer), encoding="utf-8")
