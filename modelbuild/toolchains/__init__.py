"""Keeps `python -m modelbuild.toolchains.pin` under its documented name."""
