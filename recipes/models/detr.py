"""DETR with a ResNet-50, from transformers. It needs `modelbuild[detr]`."""

import re

from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

BACKBONE = "model.backbone.conv_encoder.model."
# The checkpoint names its backbone as timm does. The ResNet in transformers is the same network, and
# needs neither timm nor torchvision.
RENAMES = {
    r"^conv1\.": "embedder.embedder.convolution.",
    r"^bn1\.": "embedder.embedder.normalization.",
    r"^layer(\d)\.": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers.",
    r"\.conv(\d)\.": lambda match: f".layer.{int(match[1]) - 1}.convolution.",
    r"\.bn(\d)\.": lambda match: f".layer.{int(match[1]) - 1}.normalization.",
    r"\.downsample\.0\.": ".shortcut.convolution.",
    r"\.downsample\.1\.": ".shortcut.normalization.",
}


class Detector(nn.Module):
    """For each of 100 queries: a score for each COCO class, and a box.

    Class 1 is "person", and the last is "no object". A box is its centre's x and y, its width and its
    height, as shares of the image.
    """

    def __init__(self, detr: DetrForObjectDetection) -> None:
        super().__init__()
        self.detr = detr

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        result = self.detr(pixel_values=image)
        return result.logits.softmax(-1), result.pred_boxes


def _renamed(name: str) -> str:
    if not name.startswith(BACKBONE):
        return name
    name = name.removeprefix(BACKBONE)
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return BACKBONE + name


def detr(checkpoint: str, classes: int = 91) -> Detector:
    """`checkpoint` is the path of facebook/detr-resnet-50's model.safetensors."""
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=classes)
    weights = {_renamed(name): value for name, value in load_file(checkpoint).items()}
    model, loading = DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, attn_implementation="eager", output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"the checkpoint lacks {len(missing)} weights, such as {missing[0]}")
    return Detector(model)
