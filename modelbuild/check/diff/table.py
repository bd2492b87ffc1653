"""A comparison as text. Names are never cut short, so they come last in a row."""

from collections.abc import Iterator, Sequence
from typing import Any

from modelbuild.api.errors import listed, printable
from modelbuild.check.diff.verdict import verdict


def lines(comparison: dict[str, Any]) -> Iterator[str]:
    """The weights, then the layers, then the verdict: what matters most stays on the screen."""
    if weights := comparison["weights"]:
        yield f"Weights and biases: {len(weights)} pairs. A quantized value is an integer times the scale."
        yield from _table(
            ["kind", "scale"], [(pair, [pair["kind"], scale(pair["scale"])]) for pair in weights]
        )
    if pairs := comparison["pairs"]:
        yield f"Layers: {len(pairs)} pairs. ! marks an error that its inputs and rounding do not explain."
        rows = [(pair, ["+".join(pair["a_ops"]), "+".join(pair["b_ops"])]) for pair in pairs]
        yield from _table(["operators in A", "operators in B"], rows)
    else:
        yield "No layer of B holds the values of a layer of A."
    if unpaired := comparison["unpaired"]:
        yield f"Unpaired in B: {listed(map(printable, unpaired), 5)}."
    yield printable(verdict(comparison))


def scale(value: float | list[float] | None) -> str:
    if isinstance(value, list):
        return f"{min(value):.3g} to {max(value):.3g}"
    return "" if value is None else f"{value:.6g}"


def _table(headings: list[str], pairs: Sequence[tuple[dict[str, Any], list[str]]]) -> Iterator[str]:
    rows = [["", "error", "steps", "shape", *headings, "A = B"]]
    for pair, cells in pairs:
        figures = ["" if pair[key] is None else f"{pair[key]:g}" for key in ("error", "steps")]
        names = pair["a"] if pair["a"] == pair["b"] else f"{pair['a']} = {pair['b']}"
        mark = "" if pair.get("agrees", True) else "!"
        rows.append([mark, *figures, "x".join(map(str, pair["shape"])), *cells, printable(names)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
