"""Kinds of network that timm and torchvision do not have, written as their users write them."""

import torch
from torch import nn
from torch.nn import functional
from torchvision.models import SwinTransformer


def swin() -> nn.Module:
    """torchvision's, with two stages. Its windows are padded and shifted."""
    return SwinTransformer([4, 4], 24, [2, 2], [2, 4], [7, 7], num_classes=10)


def _unit(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


class YoloHead(nn.Module):
    """Two scales, a distribution over each box side, and boxes decoded by slice assignment."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_unit(12, 32, 2), _unit(32, 64, 2))
        self.coarse = _unit(64, 64, 2)
        self.pyramid = _unit(192, 64)
        self.fuse = _unit(128, 64)
        self.heads = nn.ModuleList(nn.Conv2d(64, 4 * self.BINS + self.CLASSES, 1) for _ in range(2))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        fine = self.fine(torch.cat([image[..., y::2, x::2] for y in (0, 1) for x in (0, 1)], 1))
        pooled = [self.coarse(fine)]
        for _ in range(2):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(pooled, 1))
        fine = self.fuse(torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0)], 1))
        return torch.cat([self._decode(self.heads[0](fine)), self._decode(self.heads[1](coarse))], 1)

    def _decode(self, raw: torch.Tensor) -> torch.Tensor:
        batch, _, height, width = raw.shape
        sides, scores = raw.flatten(2).split([4 * self.BINS, self.CLASSES], 1)
        weights = sides.view(batch, 4, self.BINS, -1).softmax(2)
        distances = (weights * torch.arange(self.BINS).view(1, 1, -1, 1)).sum(2)
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        centres = torch.stack([columns, rows], -1).view(1, -1, 2) + 0.5
        boxes = torch.cat([distances, scores], 1).transpose(1, 2).contiguous()
        boxes[..., :2] = (centres - boxes[..., :2]) / width
        boxes[..., 2:4] = (centres + boxes[..., 2:4]) / width
        boxes[..., 4:] = boxes[..., 4:].sigmoid()
        return boxes


class TextLstm(nn.Module):
    """A line reader: convolutions, then a bidirectional LSTM along the width."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(_unit(1, 32, 2), _unit(32, 64, 2))
        self.lstm = nn.LSTM(64 * 8, 96, bidirectional=True, batch_first=True)
        self.letters = nn.Linear(192, 37)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        columns = self.features(image).flatten(1, 2).transpose(1, 2)
        return self.letters(self.lstm(columns)[0]).log_softmax(-1)


class SuperResolution(nn.Module):
    """Residual blocks and a pixel shuffle, added to a bicubic enlargement."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 32, 5, padding=2, padding_mode="reflect")
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.PReLU(32), nn.Conv2d(32, 32, 3, padding=1))
            for _ in range(3)
        )
        self.last = nn.Sequential(nn.Conv2d(32, 27, 3, padding=1), nn.PixelShuffle(3))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.first(image)
        for block in self.blocks:
            features = features + block(features)
        return self.last(features) + functional.interpolate(image, scale_factor=3.0, mode="bicubic")


class KeywordGru(nn.Module):
    """A keyword spotter on raw audio: a learned filter bank, its log power, and a GRU."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv1d(1, 64, 256, 160, bias=False)
        self.context = nn.Sequential(
            nn.Conv1d(32, 32, 3, padding=2, dilation=2), nn.BatchNorm1d(32), nn.ReLU()
        )
        self.gru = nn.GRU(32, 48, batch_first=True)
        self.words = nn.Linear(48, 10)

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        real, imaginary = self.filters(audio[:, None]).chunk(2, 1)
        features = self.context(torch.log(real**2 + imaginary**2 + 0.01))
        return self.words(self.gru(features.transpose(1, 2))[0][:, -1]).softmax(-1)
