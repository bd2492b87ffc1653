"""DFT and STFT, as products with constant matrices."""

from __future__ import annotations

from modelbuild.api.lazy import np
from modelbuild.graph.nodes import CannotRewrite, Node
from modelbuild.graph.opsets.registry import down
from modelbuild.graph.rewriter import Results, Rewriter

LONGEST = 4096


@down("DFT", 17)
def dft_by_matmul(node: Node, b: Rewriter) -> Results:
    x, given = node.inputs[0], node.input(1)
    (axis,) = node.integers("axis", 2) or [-2] if node.opset >= 20 else [node["axis"]]
    size, parts = x.size(axis), x.size(-1)
    matrix = _matrix(
        size, parts, given.required("dft_length").item() if given else None, node["onesided"], node["inverse"]
    )
    swap = list(range(x.rank))
    swap[axis], swap[-2] = swap[-2], swap[axis]
    leading = [0] * (x.rank - 2)
    lines = b.reshape(b.transpose(x, swap), [*leading, size * parts])
    product = b.op("MatMul", lines, matrix.reshape(size * parts, -1))
    return b.transpose(b.reshape(product, [*leading, *matrix.shape[2:]]), swap)


@down("STFT", 17)
def stft_by_conv(node: Node, b: Rewriter) -> Results:
    x, step, window = node.inputs[0], node.inputs[1].required("frame_step").item(), node.input(2)
    weights = window.required("window") if window else np.ones(node.inputs[3].required("frame_length").item())
    matrix = _matrix(len(weights), x.size(-1), None, node["onesided"], False) * weights[:, None, None, None]
    kernels = matrix.reshape(*matrix.shape[:2], -1).T
    frames = b.op("Conv", b.transpose(x, [0, 2, 1]), kernels, strides=[step], kernel_shape=[len(weights)])
    return b.reshape(b.transpose(frames, [0, 2, 1]), [0, 0, -1, 2])


def _matrix(size: int, parts: int, length: int | None, onesided: bool, inverse: bool) -> np.ndarray:
    """[size, parts, new size, new parts], where the parts are the real and the imaginary one."""
    if max(size, length or 0) > LONGEST:
        raise CannotRewrite(f"it transforms more than {LONGEST} points")
    basis = np.eye(size)[:, None] * np.array([1, 1j])[:parts, None]
    if inverse and onesided:
        result = np.fft.irfft(basis, length)[..., None]
    else:
        spectrum = (np.fft.ifft if inverse else np.fft.fft)(basis, length)
        spectrum = spectrum[..., : spectrum.shape[-1] // 2 + 1] if onesided else spectrum
        result = np.stack([spectrum.real, spectrum.imag], -1)
    # What should be 0 is rounding noise, which differs between machines.
    return result.round(12) + 0.0
