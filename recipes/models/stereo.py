"""A small stereo network with the constructs that make CREStereo hard to port. Its weights are seeded."""

import torch
from torch import Tensor, nn

WIDTH = 32
HEADS = 4
STRIDE = 8
LARGEST_DISPARITY = 12
"""In cells of the feature map."""


class ChannelNorm(nn.Module):
    """A layer norm over the channels. OpenVINO fuses it into an MVN that the Myriad compiler rejects."""

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        return centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-5)


class LinearAttention(nn.Module):
    """Lets each cell of one image look at the whole of the other, by Einsum."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(WIDTH, WIDTH, 1) for _ in range(3))
        self.norm = ChannelNorm()

    def forward(self, x: Tensor, other: Tensor) -> Tensor:
        query, key, value = (
            each.reshape(1, HEADS, WIDTH // HEADS, -1)
            for each in (self.query(x), self.key(other), self.value(other))
        )
        summary = torch.einsum("nhdl,nhvl->nhdv", key.softmax(-1), value)
        message = torch.einsum("nhdl,nhdv->nhvl", query.sigmoid(), summary)
        return self.norm(x + message.reshape_as(x))


class Warp(nn.Module):
    """Samples each row at fractional columns, with zeros outside: GridSample, written with integers."""

    def forward(self, features: Tensor, disparity: Tensor) -> Tensor:
        width = features.shape[3]
        position = torch.arange(width, dtype=disparity.dtype) - disparity
        floor = position.floor()
        share = position - floor
        result = []
        for column, weight in ((floor.long(), 1 - share), (floor.long() + 1, share)):
            inside = (column > -1).float() * (column < width).float()
            index = (column * inside.long()).expand(features.shape)
            result.append(features.gather(3, index) * (inside * weight))
        return result[0] + result[1]


class Stereo(nn.Module):
    """Guesses a disparity, warps the right image's features by it, and corrects the guess."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.Conv2d(16, WIDTH, 3, stride=2, padding=1)
        )
        self.attention = LinearAttention()
        self.guess = nn.Conv2d(2 * WIDTH, 1, 3, padding=1)
        self.warp = Warp()
        self.correct = nn.Conv2d(WIDTH, 1, 3, padding=1)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """The disparity in pixels, for each 8x8 cell of the left image."""
        left, right = self.features(left), self.features(right)
        left, right = self.attention(left, right), self.attention(right, left)
        disparity = self.guess(torch.cat([left, right], 1)).sigmoid() * LARGEST_DISPARITY
        return (disparity + self.correct(left * self.warp(right, disparity))) * STRIDE


def stereo() -> nn.Module:
    torch.manual_seed(0)
    return Stereo()
