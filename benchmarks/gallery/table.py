"""The table in docs/gallery.md."""

import re
from pathlib import Path
from typing import Any

from catalog import EXPORTERS, NETWORKS

PAGE = Path(__file__).parents[2] / "docs" / "gallery.md"
COLUMNS = (
    "Kind",
    "Network",
    "Exporter",
    "Stock tools",
    "Stages",
    "Size, MB",
    "Error",
    "Time, s",
    "CPU, s",
    "Memory, GB",
)


def write(results: dict[str, dict[str, Any]]) -> None:
    """Replace what stands between the page's two markers."""
    lines, ours, stock = [_row(COLUMNS), _row(["---"] * 4 + ["--:"] * 6)], [], []
    for network in NETWORKS:
        for exporter in EXPORTERS:
            name = f"{network.name}-{exporter}"
            if name in results and f"{name}-stock" in results:
                ours.append(results[name])
                stock.append(results[f"{name}-stock"])
                lines.append(_row([network.kind, network.name, exporter, *_cells(stock[-1], ours[-1])]))
    built, by_stock = (sum("failure" not in result for result in column) for column in (ours, stock))
    headline = (
        f"Of {len(ours)} builds, modelbuild compiles and verifies {built}, and the stock tools {by_stock}."
    )
    block = "\n".join(["<!-- table -->", headline, "", *lines, "<!-- end of table -->"])
    PAGE.write_text(re.sub(r"<!-- table -->.*<!-- end of table -->", block, PAGE.read_text(), flags=re.S))


def _cells(stock: dict[str, Any], ours: dict[str, Any]) -> list[Any]:
    if "failure" in ours:
        blob = [ours["failure"], "", ""]
    else:
        blob = [ours["stages"], ours["megabytes"], f"{ours['error']:.0e}"]
    cost = [ours["seconds"], ours["cpu_seconds"], ours["gigabytes"]]
    return [stock.get("failure") or f"{stock['stages']} stages", *blob, *cost]


def _row(cells: Any) -> str:
    return f"| {' | '.join(map(str, cells))} |"
