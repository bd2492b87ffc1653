"""What a plugin may import. The names in `__all__` are kept for good; the modules below are not public."""

import importlib
from typing import Any

# Loaded on first use: every command imports this package, and most need none of them.
_MODULES = {
    "Artifact": "api.target",
    "BuildError": "api.errors",
    "Description": "api.description",
    "Job": "api.step",
    "Location": "api.options",
    "Model": "api.model",
    "Needs": "api.target",
    "Options": "api.options",
    "Output": "api.step",
    "Port": "api.port",
    "Result": "api.step",
    "Source": "api.source",
    "SourceContext": "api.source",
    "Step": "api.step",
    "Target": "api.target",
    "ToolError": "engine.toolchains.invoke",
    "Unsupported": "api.errors",
    "Upstream": "api.target",
    "invoke": "engine.toolchains.invoke",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"modelbuild.{_MODULES[name]}"), name)
