"""The gallery's networks: the smallest of each family."""

from dataclasses import dataclass

EXPORTERS = ("torchscript", "dynamo")


@dataclass(frozen=True)
class Network:
    kind: str
    library: str
    name: str
    shape: tuple[int, ...] = (1, 3, 224, 224)


NETWORKS = [
    Network("mobile CNN", "torchvision", "mobilenet_v3_small"),
    Network("mobile CNN", "torchvision", "shufflenet_v2_x0_5"),
    Network("mobile CNN", "timm", "mobilenetv4_conv_small"),
    Network("mobile CNN", "timm", "ghostnet_050"),
    Network("mobile CNN", "timm", "regnety_002"),
    Network("ConvNeXt", "timm", "convnext_atto"),
    Network("ConvNeXt", "timm", "convnextv2_atto"),
    Network("ViT", "timm", "vit_tiny_patch16_224"),
    Network("ViT", "timm", "pit_ti_224"),
    Network("ViT", "timm", "pvt_v2_b0"),
    Network("ViT", "timm", "poolformer_s12"),
    Network("windowed", "torchvision", "swin_t"),
    Network("windowed", "timm", "tiny_vit_5m_224"),
    Network("hybrid", "timm", "mobilevit_xxs", (1, 3, 256, 256)),
    Network("hybrid", "timm", "edgenext_xx_small", (1, 3, 256, 256)),
    Network("hybrid", "timm", "efficientvit_b0"),
    Network("hybrid", "timm", "levit_128s"),
    Network("segmentation", "torchvision.segmentation", "lraspp_mobilenet_v3_large", (1, 3, 256, 256)),
    Network("segmentation", "torchvision.segmentation", "deeplabv3_mobilenet_v3_large", (1, 3, 256, 256)),
    Network("detection", "torchvision.detection", "ssdlite320_mobilenet_v3_large", (1, 3, 320, 320)),
    Network("detection", "own", "YoloHead", (1, 3, 320, 320)),
    Network("super-resolution", "own", "SuperResolution", (1, 3, 96, 96)),
    Network("recurrent", "own", "TextLstm", (1, 1, 32, 128)),
]
