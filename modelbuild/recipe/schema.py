"""The recipe's sections. A new source or target is one field here."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from modelbuild.api.options import Location, Many, Options, Plain
from modelbuild.api.scalar import is_false
from modelbuild.edit.preprocess.options import Preprocess
from modelbuild.edit.surgery.plan import Item
from modelbuild.sources.handwritten import PythonSource
from modelbuild.sources.tensorflow.source import TensorflowSource
from modelbuild.sources.torch.options import Export, HubSource, TorchSource
from modelbuild.targets.myriad.target import MyriadTarget
from modelbuild.targets.onnx.target import OnnxTarget
from modelbuild.targets.openvino.target import OpenvinoTarget
from modelbuild.targets.tflite.target import TfliteTarget


class Sources(Options):
    """Where the network comes from: exactly one of these."""

    torch: TorchSource | None = None
    """A function that returns an nn.Module."""
    hub: HubSource | None = None
    """A torch.hub entry point."""
    onnx: Location | None = None
    """An ONNX file, or a Model Zoo archive. A name that ends in .onnxtxt or .txt is read as `onnx_text`."""
    onnx_text: Location | None = None
    """A graph in ONNX text syntax."""
    python: PythonSource | None = None
    """A function that returns a model made with onnx.helper."""
    tflite: Location | None = None
    """A .tflite file."""
    tensorflow: TensorflowSource | None = None
    """A frozen .pb file or a SavedModel."""

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        given = [kind for kind, value in self if value is not None]
        if len(given) > 1:
            raise ValueError(
                f"give one kind, not {' and '.join(given)}. `{given[0]}: false` drops an inherited one"
            )
        if not given:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}")
        return self


class Targets(Options):
    """What to build. A target with no value has its defaults."""

    onnx: OnnxTarget | None = None
    """NAME.onnx."""
    openvino: OpenvinoTarget | None = None
    """NAME.xml and NAME.bin."""
    myriad: MyriadTarget | None = None
    """NAME.blob, for OAK cameras and the NCS2."""
    tflite: TfliteTarget | None = None
    """NAME.tflite."""


class Calibration(Options):
    """What INT8 measures its ranges on."""

    samples: Annotated[Many[Location], Field(min_length=1)]
    """Images, .npy and .npz files, as the application sends them: globs, folders or locations."""


class Verify(Options):
    """What every artifact is run on."""

    samples: Many[Location] = []
    """As for `calibration`. Without them: up to 8 calibration samples, else seeded inputs."""
    sizes: dict[str, PositiveInt] = {}
    """A size for each named dynamic dimension, for seeded inputs."""
    tolerance: PositiveFloat | None = None
    """The error allowed, as a share of an output's largest value. By default 1e-4 to 1e-2, by target."""


def _without_dropped(sections: Any) -> Any:
    if isinstance(sections, dict):
        return {name: section for name, section in sections.items() if not is_false(section)}
    return sections


class Recipe(Options):
    """A modelbuild recipe. Paths are written from the file that holds them."""

    format: int = 1
    """The version of this format. Absent always means 1."""
    description: str = ""
    """Shown by `doit list`."""
    extends: str | None = None
    """A file to start from. Mappings merge, lists and scalars replace, and `false` drops a section."""
    default: bool = True
    """With false, the recipe is built only when it is named."""
    matrix: dict[str, Many[Plain]] | None = None
    """Values for each axis. Each combination is a recipe NAME-VALUE-...; write $axis for the value."""
    source: Sources
    """Where the network comes from."""
    export: Export | None = None
    """For torch and hub sources."""
    surgery: list[Item] = []
    """Edits to the graph, in order."""
    preprocess: Annotated[dict[str, Preprocess], BeforeValidator(_without_dropped)] = {}
    """For each input, the preprocessing to put into the graph."""
    targets: Targets = Field(default_factory=Targets)
    """What to build."""
    calibration: Calibration | None = None
    """Samples for INT8."""
    verify: Verify = Field(default_factory=Verify)
    """Samples and the tolerance for verification."""
