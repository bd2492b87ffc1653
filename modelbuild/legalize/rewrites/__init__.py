"""The rewrites, one a file. Adding one takes its file and its line here."""

from types import ModuleType

from modelbuild.legalize.rewrites import (  # noqa: F401
    constants,
)

RULES = [module.rewrite for module in list(globals().values()) if isinstance(module, ModuleType)]
