"""Seeded weights that behave like trained ones."""

from collections.abc import Callable

import torch
from torch import nn


def settled(build: Callable[[], nn.Module], size: int) -> nn.Module:
    """The network with batch-norm statistics measured on seeded images, so that activations keep their scale.

    Parameters that start at or near zero (biases, layer scales, the last norm of a block) are drawn anew:
    they would switch whole branches off, and hide a fault in them.
    """
    torch.manual_seed(0)
    network = build()
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.abs().max() < 1e-3:
                parameter.normal_(0, 0.1)
        network.eval()
        norms = [
            module for module in network.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)
        ]
        for norm in norms:
            # A tenth of the initial variance stays, so that a nearly constant channel is not amplified.
            norm.momentum = 0.9
            norm.train()
        if norms:
            network(torch.cat([torch.randn(2, 3, size, size), torch.rand(2, 3, size, size)]))
    return network.eval()
