"""Runs in the 2021.4 toolchain: one of its scripts on many requests, which saves starting it for each."""

import importlib
import os
import sys
import tempfile


def main(request):
    sys.path.insert(0, request["scripts"])
    script = importlib.import_module(request["script"])
    errors = []
    for each in request["requests"]:
        os.chdir(tempfile.mkdtemp(dir=request["scratch"]))
        try:
            script.main(each)
            errors.append(None)
        except Exception as error:
            errors.append(str(error))
    return {"errors": errors}
