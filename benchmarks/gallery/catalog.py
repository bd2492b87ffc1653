"""The gallery's networks: the smallest of each family, with few blocks and a small input."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

IMAGE = (1, 3, 64, 64)
LARGER = (1, 3, 128, 128)
ONE_EACH = {"depths": (1, 1, 1, 1)}


@dataclass(frozen=True)
class Network:
    kind: str
    library: str
    model: str
    exporter: Literal["torchscript", "dynamo"]
    options: dict[str, Any] = field(default_factory=dict)
    shapes: tuple[tuple[int, ...], ...] = (IMAGE,)
    zeros: bool = False
    """Keep the parameters that start at zero, which exporters drop or merge."""

    @property
    def name(self) -> str:
        return self.model + "-zeros" * self.zeros


SEEDED = [
    Network("mobile CNN", "torchvision", "mobilenet_v3_small", "torchscript"),
    Network("mobile CNN", "torchvision", "shufflenet_v2_x0_5", "dynamo"),
    Network("mobile CNN", "timm", "mobilenetv4_conv_small", "dynamo"),
    Network("mobile CNN", "timm", "ghostnet_050", "torchscript"),
    Network("mobile CNN", "timm", "regnety_002", "dynamo"),
    Network("ConvNeXt", "timm", "convnext_atto", "torchscript", ONE_EACH),
    Network("ConvNeXt", "timm", "convnextv2_atto", "dynamo", ONE_EACH),
    Network("ViT", "timm", "vit_tiny_patch16_224", "dynamo", {"img_size": 64, "depth": 2}),
    Network("ViT", "timm", "pit_ti_224", "torchscript", {"img_size": 64, "depth": (1, 1, 1)}),
    Network("ViT", "timm", "pvt_v2_b0", "torchscript", ONE_EACH),
    Network("windowed", "own", "swin", "torchscript"),
    Network("windowed", "timm", "tiny_vit_5m_224", "dynamo", ONE_EACH, (LARGER,)),
    Network("hybrid", "timm", "mobilevit_xxs", "torchscript"),
    Network("hybrid", "timm", "edgenext_xx_small", "dynamo", {"depths": (1, 2, 2, 2)}),
    Network("hybrid", "timm", "efficientvit_b0", "torchscript", {"depths": (1, 1, 1, 1, 1)}),
    Network("hybrid", "timm", "levit_128s", "dynamo", {"img_size": 128, "depth": (1, 1, 1)}, (LARGER,)),
    Network("segmentation", "torchvision.segmentation", "lraspp_mobilenet_v3_large", "torchscript"),
    Network("segmentation", "transformers", "segformer", "dynamo"),
    Network(
        "detection", "torchvision.detection", "ssdlite320_mobilenet_v3_large", "torchscript", {}, (LARGER,)
    ),
    Network("detection", "own", "YoloHead", "dynamo"),
    Network("detection", "transformers", "detr", "torchscript"),
    Network("detection", "transformers", "rt_detr", "torchscript"),
    Network("flow", "torchvision.flow", "raft_small", "torchscript", {}, (LARGER, LARGER)),
    Network("depth", "transformers", "depth_anything", "dynamo", {}, ((1, 3, 70, 70),)),
    Network("speech", "transformers", "wav2vec2", "torchscript", {}, ((1, 2000),)),
    Network("speech", "transformers", "whisper_encoder", "dynamo", {}, ((1, 80, 100),)),
    Network("speech", "own", "KeywordGru", "torchscript", {}, ((1, 2000),)),
    Network("super-resolution", "own", "SuperResolution", "dynamo", {}, ((1, 3, 32, 32),)),
    Network("recurrent", "own", "TextLstm", "torchscript", {}, ((1, 1, 32, 48),)),
]
WITH_ZEROS = {"regnety_002": "torchscript", "vit_tiny_patch16_224": "torchscript", "swin": "dynamo"}
"""Built a second time, as they are initialised, through the other exporter."""
NETWORKS = SEEDED + [
    replace(each, zeros=True, exporter=WITH_ZEROS[each.model]) for each in SEEDED if each.model in WITH_ZEROS
]
STOCK = ("ncnn", "qnn", "rknn", "tensorrt_rtx")
"""The targets with a script in stock/."""
TARGETS: dict[str, tuple[str, dict[str, Any]]] = {
    "onnx": ("onnx", {}),
    "openvino": ("openvino", {}),
    "ir2021": ("openvino", {"release": "2021.4"}),
    "myriad": ("myriad", {}),
    "tflite": ("tflite", {}),
    **{name: (name, {}) for name in STOCK},
}
"""For each column, the recipe's target and its options."""
