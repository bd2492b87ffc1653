"""Architectures from transformers, in small configurations."""

import torch
import transformers as t
from torch import nn

LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
CODER = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
}
RESNET = {"embedding_size": 16, "hidden_sizes": [16, 32, 48, 64], "depths": [1] * 4, "layer_type": "basic"}


class Fields(nn.Module):
    """Returns these fields of the model's result."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names
        # The library's own deviation of 0.02 is for wide layers. In these, the input would fade away.
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.modules.conv._ConvNd):
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(x)
        return tuple(result[name] for name in self.names)


def segformer() -> nn.Module:
    config = t.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[16, 32, 40, 64], decoder_hidden_size=32, num_labels=10
    )
    return Fields(t.SegformerForSemanticSegmentation(config), "logits")


def detr() -> nn.Module:
    backbone = t.ResNetConfig(**RESNET, out_features=["stage3"])
    config = t.DetrConfig(backbone_config=backbone, num_queries=10, num_labels=10, **CODER)
    return Fields(t.DetrForObjectDetection(config), "logits", "pred_boxes")


def rt_detr() -> nn.Module:
    config = t.RTDetrConfig(
        backbone_config=t.RTDetrResNetConfig(**RESNET, out_indices=[2, 3, 4]),
        encoder_in_channels=RESNET["hidden_sizes"][1:],
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        num_queries=4,
        num_labels=10,
        **CODER,
    )
    return Fields(t.RTDetrForObjectDetection(config), "logits", "pred_boxes")


def depth_anything() -> nn.Module:
    backbone = t.Dinov2Config(
        **LAYERS | {"num_hidden_layers": 4},
        image_size=112,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = t.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=32,
        neck_hidden_sizes=[8, 16, 24, 32],
        fusion_hidden_size=16,
        head_hidden_size=8,
        depth_estimation_type="metric",
    )
    return Fields(t.DepthAnythingForDepthEstimation(config), "predicted_depth")


def wav2vec2() -> nn.Module:
    config = t.Wav2Vec2Config(
        **LAYERS,
        intermediate_size=64,
        conv_dim=[32] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
    )
    return Fields(t.Wav2Vec2ForCTC(config), "logits")


def whisper_encoder() -> nn.Module:
    config = t.WhisperConfig(**CODER, max_source_positions=50)
    return Fields(t.WhisperModel(config).encoder, "last_hidden_state")
