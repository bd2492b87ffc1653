"""The surgery steps. Each is one file, named as recipes name the step, and one line here."""

# ruff: noqa: F401
from modelbuild.surgery.steps.simplify import Simplify
