"""Model Optimizer, in one process.

The `mo` command starts several, and exits with 0 when the runtime cannot read what it wrote. This calls
the same two stages: the conversion, then the runtime's own transformations.
"""

import os
import traceback
from typing import Any

from openvino.inference_engine import IECore
from openvino.offline_transformations import ApplyMOCTransformations


def main(request: dict[str, Any]) -> dict[str, Any]:
    """Write `model` with weights of type `precision`, to `stem`.xml and `stem`.bin."""
    if request["keep_input_types"]:
        os.environ["MO_DISABLED_TRANSFORMS"] = (
            "extensions.front.ChangePlaceholderTypes.ChangePlaceholderTypes"
        )
    import mo  # noqa: F401  (it puts the rest of Model Optimizer on the path)
    from mo import main as stages
    from mo.back.ie_ir_ver_2.emitter import append_ir_info
    from mo.utils.cli_parser import get_meta_info, get_onnx_cli_parser
    from mo.utils.logger import init_logger

    flags = ["--input_model", request["model"], "--data_type", request["precision"], "--output_dir", "raw"]
    arguments = get_onnx_cli_parser().parse_args([*flags, "--model_name", "model", "--silent"])
    arguments.framework = "onnx"
    # These start processes to look for what the pins provide.
    stages.find_ie_version = lambda silent: False
    stages.get_simplified_ie_version = lambda env: ""
    init_logger("ERROR", True)
    try:
        stages.emit_ir(stages.prepare_ir(arguments), arguments)
    except Exception as error:
        for name in _nodes_in_hand(error):
            print(f'[ ERROR ]  It was at the node "{name}".', flush=True)
        raise

    network = IECore().read_network("raw/model.xml")
    ApplyMOCTransformations(network, False)
    network.serialize(request["stem"] + ".xml", request["stem"] + ".bin")
    append_ir_info(request["stem"], get_meta_info(arguments))
    return {}


def _nodes_in_hand(error: Any) -> list[str]:
    """Most of its errors name no node. The variables of the code that raised one do, innermost first."""
    from mo.graph.graph import Node

    frames = []
    while error:
        frames += [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        error = error.__cause__
    held = (value for frame in reversed(frames) for value in frame.f_locals.values())
    nodes = (value for value in held if isinstance(value, Node) and value.id in value.graph)
    return [node.soft_get("name", node.id) for node in nodes][:3]
