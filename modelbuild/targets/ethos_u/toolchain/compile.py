"""Running Vela on a copy of a .tflite file, whose name would otherwise go into the result."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any


def main(request: dict[str, Any]) -> dict[str, Any]:
    shutil.copy(request["model"], "model.tflite")
    command = [sys.executable, "-m", "ethosu.vela", "model.tflite", "--output-dir", ".", *request["flags"]]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    if done.returncode:
        raise RuntimeError(" ".join(done.stdout.splitlines()[-3:])[:600] or "it crashed.")
    with next(Path().glob("model_summary_*.csv")).open() as summary:
        figures = next(csv.DictReader(summary))
    return {"file": str(Path("model_vela.tflite").absolute()), "summary": figures, "log": done.stdout}
