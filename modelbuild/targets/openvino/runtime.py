"""Running an IR with today's OpenVINO, on the CPU."""

from __future__ import annotations

from pathlib import Path

from modelbuild.check.verify.samples import Tensors
from modelbuild.graph.run import RunError
from modelbuild.targets.openvino import ir

CONFIG = {
    # Left alone, it computes in bfloat16 where the CPU can, and may quantize activations.
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    # Its generated kernels miscompute some correct graphs, such as Swin V2's.
    "SNIPPETS_MODE": "DISABLE",
    # Other steps run beside this one.
    "ENABLE_CPU_PINNING": False,
}


class Session:
    """Runs an .xml file. Inputs that it lacks are left out, and an output is given under all its names."""

    def __init__(self, xml: Path) -> None:
        import openvino

        core = openvino.Core()
        try:
            self._model = core.compile_model(core.read_model(xml), "CPU", CONFIG)
        except RuntimeError as error:
            raise RunError(f"OpenVINO cannot load the IR: {ir.cause(error)}") from None

    def __call__(self, inputs: Tensors) -> Tensors:
        fed = {name: inputs[name] for port in self._model.inputs for name in port.names & inputs.keys()}
        try:
            results = self._model(fed, share_inputs=False)
        except RuntimeError as error:
            raise RunError(f"OpenVINO cannot run the IR: {ir.cause(error)}") from None
        return {name: results[port] for port in self._model.outputs for name in port.names}
