"""What torch's dynamo exporter writes for the layers of vision models goes down to opset 11."""

import pytest

pytestmark = pytest.mark.slow


def network():
    import torch
    from torch import nn
    from torch.nn import functional as F

    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8))
            self.encoder = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
            self.rms = nn.RMSNorm(8)

        def forward(self, x):
            y = self.stem(x)
            tokens = y.flatten(2).transpose(1, 2)
            heads = tokens.reshape(x.shape[0], -1, 2, 4).transpose(1, 2)
            grid = F.affine_grid(y[:, 0, :2, :3], [x.shape[0], 8, 5, 6], align_corners=False)
            boxes = y.clone()
            boxes[..., :2] = boxes[..., :2].sigmoid()
            return (
                self.rms(self.encoder(tokens)),
                F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
                torch.einsum("bhqd,bhkd->bhqk", heads, heads).tril(1),
                F.mish(F.hardswish(F.gelu(y, approximate="tanh"))).softmax(1),
                F.interpolate(y, size=(5, 4), mode="bicubic", antialias=True),
                F.interpolate(y, scale_factor=1.5, mode="bilinear", align_corners=True),
                F.pad(F.pixel_shuffle(y, 2), (1, 2, 0, 1), mode="circular"),
                F.fold(F.unfold(y, 2), (8, 8), 2),
                F.grid_sample(y, grid, align_corners=False),
                F.max_pool2d(boxes, 3, 2, ceil_mode=True).chunk(3, 1)[2],
                y.masked_fill(y <= 0, -1.0).std((2, 3)),
                y.index_add(1, torch.tensor([0, 0, 3]), y[:, :3]),
                y[y > 0].reshape(-1, 1),
            )

    torch.manual_seed(0)
    return Layers().eval(), (torch.randn(2, 3, 8, 8),)


@pytest.mark.parametrize(("opset", "dynamic"), [(20, None), (23, ({0: "N"},))])
@pytest.mark.exhaustive
def test_dynamo_exports_reach_older_opsets(converted, opset, dynamic):
    import torch

    exported = torch.onnx.export(*network(), opset_version=opset, dynamic_shapes=dynamic, verbose=False)
    (batch, *_) = exported.model_proto.graph.input[0].type.tensor_type.shape.dim
    for target in (11, 13, 17):
        converted(exported.model_proto, target, tolerance=1e-4, **{batch.dim_param or "N": 3})
