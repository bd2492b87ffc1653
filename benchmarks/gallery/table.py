"""The table in docs/gallery.md."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.gallery.catalog import NETWORKS, TARGETS
from benchmarks.gallery.outcomes import BUILT

PAGE = Path(__file__).parents[2] / "docs" / "gallery.md"


def write(results: dict[str, dict[str, Any]]) -> None:
    """Replace what stands between the page's two markers. What has not been run is left blank."""

    def outcome(name: str) -> str:
        return results.get(name, {}).get("outcome", "")

    def count(column: str) -> str:
        found = [each for network in NETWORKS if (each := outcome(f"{network.name}.{column}"))]
        return f"{found.count(BUILT)}/{len(found)}" if found else ""

    lines = [
        _row(["Network", *TARGETS]),
        _row(["---"] * (len(TARGETS) + 1)),
        _row(["**modelbuild**", *map(count, TARGETS)]),
        _row(["**stock converter**", *(count(f"{target}.stock") for target in TARGETS)]),
    ]
    for network in NETWORKS:
        cells = (outcome(f"{network.name}.{target}").replace(BUILT, "✓") for target in TARGETS)
        lines.append(_row([f"{network.name} ({network.kind})", *cells]))
    block = "\n".join(["<!-- table -->", *lines, "<!-- end of table -->"])
    text = re.sub(r"<!-- table -->.*<!-- end of table -->", block, PAGE.read_text("utf-8"), flags=re.S)
    PAGE.write_text(text, "utf-8")


def _row(cells: Iterable[str]) -> str:
    return f"|{'|'.join(cells)}|"
