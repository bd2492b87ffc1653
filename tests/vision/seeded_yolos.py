"""Untrained YOLO checkpoints whose outputs vary with the image, as a trained model's do."""

import numpy as np
import torch
from ultralytics import YOLO

SIZE = 96


def save(architecture, path, photo, **config):
    """The batch norms are set from `photo` and from noise: with their defaults, the signal dies."""
    torch.manual_seed(0)
    yolo = YOLO(f"{architecture}.yaml")
    model = type(yolo.model)(yolo.model.yaml | {"nc": 3} | config, verbose=False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            # A deep net of random weights is chaotic, unless its activations are nearly linear.
            layer.weight.data.fill_(0.3)
            layer.bias.data.fill_(0.5)
    for name, branch in model.model[-1].named_children():
        for stack in branch if name.endswith("cv3") else ():
            stack[-1].weight.data *= 6
            stack[-1].bias.data = -3 - 0.3 * stack[-1].weight.data.sum((1, 2, 3))
    image = torch.tensor(np.asarray(photo.resize((SIZE, SIZE)))).permute(2, 0, 1) / 255
    with torch.no_grad():
        model.train()(torch.stack([image, image.flip(1), 1 - image, torch.rand_like(image)]))
    model.names = dict(enumerate(["ant", "bee", "cat"]))
    torch.save({"model": model.eval(), "train_args": {"imgsz": SIZE, "task": yolo.task}}, path)
    return path
