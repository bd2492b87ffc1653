"""The gallery's factory: a public architecture, or one of ours, with seeded weights.

Fresh weights hide faults: biases and position tables are zero, and layer scales switch whole blocks
off. So each parameter that starts flat is given noise, and batch norms are settled on seeded inputs.
"""

import own_networks
import timm
import torch
import torchvision
from torch import nn


class Segmenter(nn.Module):
    """torchvision's segmentation models return a dict."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image)["out"]


class Detector(nn.Module):
    """A torchvision detector's backbone and heads, without its resizing and its box filtering."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = model.backbone, model.head

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.head(list(self.backbone(image).values())).values())


def build(library: str, name: str, shape: list[int]) -> nn.Module:
    torch.manual_seed(0)
    model = _create(library, name)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter), alpha=0.05)
        model.eval()
        for module in model.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.momentum = None
                module.train()
        model(torch.randn(4, *shape[1:]))
        for module in model.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                # Four samples of a 1x1 map can give a variance near zero, which no trained network has.
                module.running_var.clamp_(min=0.5 * module.running_var.mean())
    return model.eval()


def _create(library: str, name: str) -> nn.Module:
    match library:
        case "timm":
            return timm.create_model(name)
        case "torchvision":
            return torchvision.models.get_model(name)
        case "torchvision.segmentation":
            return Segmenter(torchvision.models.get_model(name, weights_backbone=None))
        case "torchvision.detection":
            return Detector(torchvision.models.get_model(name, weights_backbone=None))
        case _:
            return getattr(own_networks, name)()
