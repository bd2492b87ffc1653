"""SSD300 on ResNet-50, with the parameter names of NVIDIA's, so that its checkpoint loads as it is."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

MAP_CHANNELS = (1024, 512, 512, 256, 256, 256)
"""Of the six feature maps, which are 38, 19, 10, 5, 3 and 1 cells wide."""
BOXES_PER_CELL = (4, 6, 6, 6, 4, 4)
TRUNK = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6"}
"""Where the parts of a classifier's ResNet-50 are in the trunk. The rest of it is not used."""


def ssd300(classes: int = 81, backbone: str | None = None) -> nn.Module:
    """`backbone` is a ResNet-50 in a .safetensors file. The layers after it start from seeded values."""
    model = SSD300(classes)
    if backbone:
        parts = ((*name.split(".", 1), tensor) for name, tensor in load_file(backbone).items())
        state = {f"{TRUNK[part]}.{rest}": tensor for part, rest, tensor in parts if part in TRUNK}
        model.feature_extractor.feature_extractor.load_state_dict(state)
    return model


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, width, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, 4 * width, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(4 * width)
        self.downsample: nn.Module = nn.Identity()
        if channels != 4 * width:
            projection = nn.Conv2d(channels, 4 * width, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(4 * width))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y)).relu()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu()


def stage(channels: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    rest = (Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(channels, width, stride), *rest)


class Trunk(nn.Module):
    """ResNet-50 up to its third stage, which here keeps the resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.feature_extractor = nn.Sequential(
            nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            stage(64, 64, blocks=3, stride=1),
            stage(256, 128, blocks=4, stride=2),
            stage(512, 256, blocks=6, stride=1),
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.feature_extractor(image)


def shrinking_block(channels: int, width: int, outputs: int, halves: bool) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, width, 1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, outputs, 3, stride=2 if halves else 1, padding=1 if halves else 0, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class SSD300(nn.Module):
    """[N,3,300,300] to box offsets [N,4,8732] and class logits [N,classes,8732]."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.feature_extractor = Trunk()
        self.additional_blocks = nn.ModuleList(
            shrinking_block(MAP_CHANNELS[index], width, MAP_CHANNELS[index + 1], halves=index < 3)
            for index, width in enumerate((256, 256, 128, 128, 128))
        )
        heads = list(zip(MAP_CHANNELS, BOXES_PER_CELL, strict=True))
        self.loc = nn.ModuleList(nn.Conv2d(channels, boxes * 4, 3, padding=1) for channels, boxes in heads)
        self.conf = nn.ModuleList(
            nn.Conv2d(channels, boxes * classes, 3, padding=1) for channels, boxes in heads
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        maps = [self.feature_extractor(image)]
        for block in self.additional_blocks:
            maps.append(block(maps[-1]))
        batch = image.shape[0]
        boxes = [head(x).reshape(batch, 4, -1) for head, x in zip(self.loc, maps, strict=True)]
        scores = [head(x).reshape(batch, self.classes, -1) for head, x in zip(self.conf, maps, strict=True)]
        return torch.cat(boxes, 2), torch.cat(scores, 2)
