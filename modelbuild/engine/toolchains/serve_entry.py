"""What a toolchain's own Python runs for `serve`: `serve_entry.py SCRIPT REQUEST`. Valid Python 3.9."""

import json
import os
import runpy
import sys
import traceback
from pathlib import Path

if __name__ == "__main__":
    script = Path(sys.argv[1])
    sys.path[0] = str(script.parent)
    import numpy as np

    # Native libraries print to the standard output, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        run = runpy.run_path(str(script))["load"](json.loads(sys.argv[2]))
        print(json.dumps({"names": []}), file=replies)
        for line in sys.stdin:
            with np.load("inputs.npz") as inputs:
                outputs = run({name: inputs[f"arr_{index}"] for index, name in enumerate(json.loads(line))})
            np.savez("outputs.npz", *outputs.values())
            print(json.dumps({"names": list(outputs)}), file=replies)
    except Exception as error:
        traceback.print_exc()
        print(json.dumps({"error": str(error) or type(error).__name__}), file=replies)
