"""Public architectures from timm and torchvision, with seeded weights."""

import torch
from settle import settled
from torch import nn


def from_timm(name: str, size: int) -> nn.Module:
    import timm

    return settled(lambda: timm.create_model(name), size)


def from_torchvision(name: str, size: int) -> nn.Module:
    from torchvision import models

    return settled(lambda: models.get_model(name), size)


def segmenter(name: str, size: int) -> nn.Module:
    from torchvision import models

    return settled(lambda: _Classes(models.get_model(name, weights_backbone=None)), size)


def detector(name: str, size: int) -> nn.Module:
    from torchvision import models

    return settled(lambda: _Heads(models.get_model(name, weights_backbone=None)), size)


def fcos(backbone: str, size: int) -> nn.Module:
    """torchvision's FCOS, with its feature pyramid and group norms, on a small backbone."""
    from torchvision.models import detection

    def build() -> nn.Module:
        pyramid = detection.backbone_utils.resnet_fpn_backbone(
            backbone_name=backbone, weights=None, norm_layer=nn.BatchNorm2d, returned_layers=[3, 4]
        )
        anchors = detection.anchor_utils.AnchorGenerator(((16,), (32,), (64,)), ((1.0,),) * 3)
        return _Heads(detection.FCOS(pyramid, num_classes=20, anchor_generator=anchors))

    return settled(build, size)


class _Classes(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(image)["out"]


class _Heads(nn.Module):
    """A detector's raw boxes and scores. Its post-processing runs on the host."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = network.backbone, network.head

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.head(list(self.backbone(image).values())).values())
