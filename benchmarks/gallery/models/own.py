"""Small networks written for the gallery, of kinds that timm and torchvision lack."""

import torch
from settle import settled
from torch import nn


def yolo(size: int) -> nn.Module:
    return settled(_Yolo, size)


def lstm(size: int) -> nn.Module:
    return settled(lambda: _Reader(size), size)


def espcn(size: int) -> nn.Module:
    return settled(_Upscaler, size)


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class _Yolo(nn.Module):
    """Two scales with three anchors each. Boxes are decoded in the graph, by slice assignment in rank 5."""

    def __init__(self, classes: int = 20) -> None:
        super().__init__()
        self.fine = nn.Sequential(_block(12, 16), _block(16, 32, 3, 2), _block(32, 64, 3, 2))
        self.coarse = nn.Sequential(_block(64, 128, 3, 2), nn.MaxPool2d(5, 1, 2), _block(128, 64, 1))
        self.merge = _block(128, 64)
        self.heads = nn.ModuleList(nn.Conv2d(64, 3 * (5 + classes), 1) for _ in range(2))
        self.register_buffer("anchors", torch.rand(2, 1, 3, 1, 1, 2) * 60 + 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        fine = self.fine(torch.cat([image[..., y::2, x::2] for y in (0, 1) for x in (0, 1)], 1))
        coarse = self.coarse(fine)
        fine = self.merge(torch.cat([fine, nn.functional.interpolate(coarse, scale_factor=2)], 1))
        found = []
        for features, head, anchors, stride in zip(
            (fine, coarse), self.heads, self.anchors, (8, 16), strict=True
        ):
            batch, _, height, width = features.shape
            cells = head(features).view(batch, 3, -1, height, width).permute(0, 1, 3, 4, 2).sigmoid()
            grid = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1)
            cells[..., :2] = (cells[..., :2] * 2 - 0.5 + grid) * stride
            cells[..., 2:4] = (cells[..., 2:4] * 2) ** 2 * anchors
            found.append(cells.flatten(1, 3))
        return torch.cat(found, 1)


class _Reader(nn.Module):
    """Reads a line of text: convolutions, then two bidirectional LSTM layers over the columns."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.features = nn.Sequential(_block(3, 16, 3, 2), _block(16, 16, 3, 2))
        self.lstm = nn.LSTM(16 * size // 4, 64, 2, batch_first=True, bidirectional=True)
        self.letters = nn.Linear(128, 37)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        columns = self.features(image).flatten(1, 2).transpose(1, 2)
        return self.letters(self.lstm(columns)[0]).log_softmax(-1)


class _Upscaler(nn.Module):
    """Sub-pixel convolution, as in ESPCN, added to a bicubic enlargement."""

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(
            nn.Conv2d(3, 64, 5, padding=2),
            nn.PReLU(64),
            nn.Conv2d(64, 32, 3, padding=1),
            nn.Tanh(),
            nn.Conv2d(32, 27, 3, padding=1),
            nn.PixelShuffle(3),
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.detail(image) + nn.functional.interpolate(image, scale_factor=3, mode="bicubic")
