"""Trained and seeded classifiers, detectors and segmenters, at small sizes."""

import io
import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
import ultralytics
from PIL import Image
from torch import nn

from benchmarks import int8
from benchmarks.fidelity.subjects import Subject
from benchmarks.gallery import networks
from benchmarks.gallery.catalog import Network
from benchmarks.yolo import shapes
from modelbuild.graph.simplify import simplify

IMAGES = 20
PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")


def subjects(folder: Path, yolo: Path | None, ultraface: Path | None) -> dict[str, Callable[[], Subject]]:
    int8.fetch_photographs(folder)
    photographs = [folder / "skimage/data" / name for name in PHOTOGRAPHS]
    crops = pixels(map(Image.open, int8.write_crops(photographs, IMAGES, folder / "crops")), 96)
    faces = pixels(map(Image.open, int8.write_crops(photographs[:1], IMAGES, folder / "faces")), 320, 240)
    drawings = [shapes.draw_image(random.Random(seed))[0] for seed in range(IMAGES)]

    def seeded(library: str, name: str, mean: float = 0.45, std: float = 0.225) -> Subject:
        network = Network("", library, name, "torchscript", shapes=((1, 3, 96, 96),))
        return exported(networks.build(network), crops, mean, std)

    def resnet() -> Subject:
        return exported(timm.create_model("resnet18.a1_in1k", pretrained=True), crops, 0.45, 0.225)

    def yolo11n() -> Subject:
        module = _First(ultralytics.YOLO(yolo).model.float())
        return replace(exported(module, pixels(drawings, shapes.SIZE)), scores=("0", 1, 4), boxes="0")

    def ssdlite() -> Subject:
        heads = seeded("torchvision.detection", "ssdlite320_mobilenet_v3_large", 0.5, 0.5)
        return replace(heads, scores=("1", 2, 1), boxes="0", is_trained=False)

    makers = {
        "ResNet-18, trained": resnet,
        "MobileNetV3, seeded": lambda: seeded("torchvision", "mobilenet_v3_small"),
        "UltraFace, trained": ultraface
        and (lambda: Subject(_on_pixels(ultraface), faces, ("scores", 2, 1), "boxes")),
        "YOLO11n, trained": yolo and yolo11n,
        "SSDLite, seeded": ssdlite,
        "U-Net, trained": lambda: exported(_trained_unet(), pixels(drawings, 48)),
        "LR-ASPP, seeded": lambda: seeded("torchvision.segmentation", "lraspp_mobilenet_v3_large"),
    }
    return {name: make for name, make in makers.items() if make}


def pixels(images: Iterable[Image.Image], width: int, height: int | None = None) -> np.ndarray:
    resized = [image.resize((width, height or width), Image.Resampling.BILINEAR) for image in images]
    return np.array(resized, np.float32).transpose(0, 3, 1, 2).copy()


def exported(module: nn.Module, images: np.ndarray, mean: float = 0, std: float = 1) -> Subject:
    """Its outputs are called "0", "1" and so on."""
    module.register_forward_pre_hook(lambda _, inputs: (inputs[0] / 255 - mean) / std)
    torch.onnx.export(module.eval(), (torch.from_numpy(images[:1]),), file := io.BytesIO(), dynamo=False)
    model = onnx.compose.add_prefix(simplify(onnx.load_from_string(file.getvalue())), "n")
    for number, output in enumerate(model.graph.output):
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [str(number)]))
        output.name = str(number)
    return Subject(model, images, ("0", 1, 0))


def _on_pixels(ultraface: Path) -> onnx.ModelProto:
    model = simplify(onnx.load(ultraface))
    text = "g (float[1,3,240,320] pixels) => (float[1,3,240,320] x) <float m = {127}, float s = {128}>"
    front = onnx.parser.parse_graph(text + "{centred = Sub(pixels, m)  x = Div(centred, s)}")
    front_model = onnx.helper.make_model(front, ir_version=model.ir_version, opset_imports=model.opset_import)
    return onnx.compose.merge_models(front_model, model, [("x", "input")])


class _First(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image)[0]


class _Unet(nn.Module):
    """With a coarse second output, as torchvision's segmenters have."""

    def __init__(self) -> None:
        super().__init__()

        def block(taken: int, given: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(nn.Conv2d(taken, given, 3, stride, 1), nn.BatchNorm2d(given), nn.ReLU())

        self.fine = block(3, 8)
        self.middle = nn.Sequential(block(8, 16, 2), block(16, 16))
        self.coarse = nn.Sequential(block(16, 16, 2), block(16, 16), block(16, 16))
        self.rising, self.last = block(32, 8), block(16, 8)
        self.head, self.second = nn.Conv2d(8, 4, 1), nn.Conv2d(16, 4, 1)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        up: Callable[..., torch.Tensor] = nn.functional.interpolate
        coarse = self.coarse(middle := self.middle(fine := self.fine(image)))
        x = self.rising(torch.cat([up(coarse, scale_factor=2), middle], 1))
        x = self.last(torch.cat([up(x, scale_factor=2, mode="bilinear"), fine], 1))
        return self.head(x), up(self.second(coarse), scale_factor=4, mode="bilinear")


def _trained_unet() -> nn.Module:
    """It learns the class of each pixel of the drawn shapes."""
    drawn = [shapes.draw_image(random.Random(seed)) for seed in range(IMAGES, IMAGES + 256)]
    images = torch.from_numpy(pixels((image for image, _ in drawn), 48)) / 255
    masks = torch.zeros(len(drawn), 48, 48, dtype=torch.long)
    for mask, (_, labels) in zip(masks, drawn, strict=True):
        for kind, x, y, width, height in (map(float, label.split()) for label in labels):
            rows, columns = (
                slice(round(48 * (a - b / 2)), round(48 * (a + b / 2))) for a, b in ((y, height), (x, width))
            )
            mask[rows, columns] = int(kind) + 1
    masks *= images.amin(1) > 0.43  # The shapes are bright, and the background is dark.
    torch.manual_seed(0)
    model = _Unet()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in torch.randint(len(drawn), (300, 8)):
        optimizer.zero_grad()
        sum(nn.functional.cross_entropy(output, masks[batch]) for output in model(images[batch])).backward()
        optimizer.step()
    return model
