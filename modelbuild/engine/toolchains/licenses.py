"""Vendors' terms. Downloading their tools accepts them, so nothing is downloaded before the user has."""

import os
import sys
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.engine.toolchains.catalog import Toolchain

VARIABLE = "MODELBUILD_ACCEPT_LICENSES"


def ask(toolchain: Toolchain) -> None:
    """If there is a terminal, and the terms are still to be accepted. A yes is remembered."""
    import click

    has_terminal = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    if (
        has_terminal
        and _is_pending(toolchain)
        and click.confirm(f"{_notice(toolchain)}\nAccept them?", err=True)
    ):
        _answer(toolchain).parent.mkdir(parents=True, exist_ok=True)
        _answer(toolchain).touch()


def require(toolchain: Toolchain) -> None:
    ask(toolchain)
    if _is_pending(toolchain):
        raise BuildError(
            f"{_notice(toolchain)}\nTo accept them, answer in a terminal, or set {VARIABLE}={toolchain.name}."
        )


def _is_pending(toolchain: Toolchain) -> bool:
    if "license" not in toolchain.spec or toolchain.obstacle or toolchain.is_installed:
        return False
    accepted = {name.strip() for name in os.environ.get(VARIABLE, "").lower().split(",")}
    return accepted.isdisjoint((toolchain.name, "all")) and not _answer(toolchain).exists()


def _notice(toolchain: Toolchain) -> str:
    terms = toolchain.spec["license"]
    return (
        f"{toolchain.spec['purpose']} is a download of {terms['download']}, which accepts {terms['owner']}'s "
        f"licence terms. They are here: {terms['terms']}"
    )


def _answer(toolchain: Toolchain) -> Path:
    """Named for the pins: another release may come with other terms."""
    return Path(f"{toolchain.prefix}.accepted")
