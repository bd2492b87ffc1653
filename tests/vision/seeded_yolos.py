"""Untrained YOLO checkpoints whose outputs vary with the image, as a trained model's do."""

import numpy as np
import torch
from PIL import ImageOps

SIZE = 96


def save(architecture, path, photo, is_fused=False, **config):
    """The batch norms are set from `photo` and from noise: with their defaults, the signal dies."""
    from ultralytics.nn import tasks

    torch.manual_seed(0)
    kinds = {"seg": tasks.SegmentationModel, "pose": tasks.PoseModel, "cls": tasks.ClassificationModel}
    kind = kinds.get(architecture.partition("-")[2], tasks.DetectionModel)
    model = kind(tasks.yaml_model_load(f"{architecture}.yaml") | {"nc": 3} | config, verbose=False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            # A deep net of random weights is chaotic, unless its activations are nearly linear.
            layer.weight.data.fill_(0.3)
            layer.bias.data.fill_(0.5)
    padded = ImageOps.pad(photo, (SIZE, SIZE), color=(114,) * 3)
    image = torch.tensor(np.asarray(padded)).permute(2, 0, 1) / 255
    branches = (branch for name, branch in model.model[-1].named_children() if name.endswith("cv3"))
    with torch.no_grad():
        model.train()(torch.stack([image, image.flip(1), 1 - image, torch.rand_like(image)]))
        hooks = [stack[-1].register_forward_hook(_find_a_few) for branch in branches for stack in branch]
        model.eval()(image[None])
    for hook in hooks:
        hook.remove()
    if hasattr(model.model[-1], "one2one_cv2"):
        model.model[-1].end2end = True
    if is_fused:
        model.fuse(verbose=False)
    model.names = dict(enumerate(["ant", "bee", "cat"]))
    torch.save({"model": model, "train_args": {"imgsz": SIZE, "task": tasks.guess_model_task(model)}}, path)
    return path


def _find_a_few(layer, _, logits):
    """Gives the logits a mean of -3 and a standard deviation of 1."""
    mean, std = logits.mean((0, 2, 3)), logits.std((0, 2, 3))
    layer.weight /= std[:, None, None, None]
    layer.bias.copy_((layer.bias - mean) / std - 3)
