"""The outcome of a comparison, in a sentence or two."""

from typing import Any

from modelbuild.api.errors import listed


def verdict(comparison: dict[str, Any]) -> str:
    if comparison["divergence"]:
        return _divergence(comparison["divergence"])
    if not any(pair["error"] for pair in comparison["pairs"]):
        return "No layer diverges."
    worst = max(comparison["pairs"], key=lambda pair: pair["jump"])
    return (
        f"No layer diverges by more than {comparison['precision']} rounding explains. "
        f'The error grows most at "{worst["b"]}" ({"+".join(worst["b_ops"])}), to {worst["error"]:g}.'
    )


def _divergence(layer: dict[str, Any]) -> str:
    start = f'The first layer that diverges is "{layer["b"]}" ({layer["op"]})'
    if layer["a"] is None:
        return f"{start}: the other model has no tensor like it after {listed(layer['after'], 3)}."
    if layer["error"] is None:
        return f'{start}: only one of it and "{layer["a"]}" holds NaN or infinity.'
    text = f'{start}: error {layer["error"]:g} against "{layer["a"]}".'
    if layer["clipped"] > layer["error"] / 2:
        return f"{text} Most of that is from values outside its quantized range."
    if (layer["weights_error"] or 0) > layer["error"] / 10:
        return f"{text} Their weights differ by {layer['weights_error']:g}."
    return text
