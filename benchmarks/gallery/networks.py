"""The gallery's factory: a public architecture, or one of ours, with seeded weights.

Fresh weights hide faults: biases and position tables are zero, and layer scales switch whole blocks
off. So each parameter that starts flat or near zero is given noise, and batch norms are settled on
seeded inputs.
"""

import timm
import torch
import torchvision
from torch import nn

from benchmarks.gallery import own_networks, transformer_networks
from benchmarks.gallery.catalog import Network

NEAR_ZERO = 1e-3
CLASSES = 10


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


class Flow(nn.Module):
    """RAFT's estimate after two updates."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return self.model(first, second, num_flow_updates=2)[-1]


@torch.no_grad()
def build(network: Network) -> nn.Module:
    torch.manual_seed(0)
    model = _create(network).eval()
    for parameter in () if network.zeros else model.parameters():
        if parameter.abs().max() < NEAR_ZERO:
            parameter.normal_(0, 0.1)
        elif parameter.min() == parameter.max():
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    norms = [module for module in model.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.momentum = None
        norm.train()
    model(*(torch.randn(4, *shape[1:]) for shape in network.shapes))
    for norm in norms:
        # Four samples of a 1x1 map can give a variance near zero, which no trained network has.
        norm.running_var.clamp_(min=0.5 * norm.running_var.mean())
    return model.eval()


def _create(network: Network) -> nn.Module:
    name, get = network.model, torchvision.models.get_model
    match network.library:
        case "timm":
            return timm.create_model(name, num_classes=CLASSES, **network.options)
        case "torchvision":
            return get(name, num_classes=CLASSES)
        case "torchvision.segmentation":
            return Segmenter(get(name, weights_backbone=None, num_classes=CLASSES))
        case "torchvision.detection":
            return Detector(get(name, weights_backbone=None, num_classes=CLASSES))
        case "torchvision.flow":
            return Flow(get(name))
        case "transformers":
            return getattr(transformer_networks, name)()
        case _:
            return getattr(own_networks, name)()
