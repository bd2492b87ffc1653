"""Runs a compiled model."""

from collections.abc import Callable

from provider import session


def load(request: dict) -> Callable[[dict], dict]:
    loaded = session(request["model"], request["soc"], {})
    names = [output.name for output in loaded.get_outputs()]
    return lambda inputs: dict(zip(names, loaded.run(names, inputs)))
