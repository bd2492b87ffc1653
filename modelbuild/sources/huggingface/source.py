"""The source `huggingface`. A repository's own code is never run."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from modelbuild.api.errors import BuildError, listed
from modelbuild.api.source import SourceContext
from modelbuild.api.step import File, Job, Result, Step
from modelbuild.sources import pretrained
from modelbuild.sources.huggingface import processor
from modelbuild.sources.pretrained import Loaded, Pretrained

KEY = ("source", "huggingface")
HEADS = {
    "ForImageClassification": ("classification", ["logits"]),
    "ForImageClassificationWithTeacher": ("classification", ["logits"]),
    "ForObjectDetection": ("detection", ["logits", "pred_boxes"]),
    "ForSemanticSegmentation": ("segmentation", ["logits"]),
    "ForDepthEstimation": (None, ["predicted_depth"]),
    "Model": (None, ["last_hidden_state", "pooler_output"]),
}
"""By the ending of an architecture's name: the task's kind, and the outputs."""


class HuggingfaceSource(Pretrained):
    """A model of transformers for classification, detection, segmentation, depth or features."""

    model: Annotated[str, Field(min_length=1), BeforeValidator(pretrained.folder_or_name)]
    """OWNER/NAME on the hub, with an optional @COMMIT, or a folder from `save_pretrained`."""

    image_input = "pixel_values"

    def step(self, context: SourceContext) -> Step:
        is_local = pretrained.is_folder(self.model)
        folder = File(self.model, KEY) if is_local else pretrained.hub_model(self.model, KEY)
        return self._step(context, run, {"folder": folder}, ("transformers", "timm", "pillow"))


def run(job: Job) -> Result:
    pretrained.prepare("transformers", KEY)
    job.progress("importing transformers")
    folder = job.inputs["folder"]
    for needed in (["config.json"], ["preprocessor_config.json", "processor_config.json"]):
        if not any((folder / name).exists() for name in needed):
            raise BuildError(
                f"there is no {needed[0]} here. `save_pretrained` of a vision model and of its image "
                "processor writes the files. For a model of timm, use `source.timm`.",
                KEY,
            )
    try:
        model, kind, outputs = _model(folder)
        seen = processor.read(folder)
    except BuildError:
        raise
    except Exception as error:  # transformers has no class of its own
        said = str(pretrained.cannot_load("transformers", error, KEY))
        raise BuildError(said.replace(str(folder), "the model's folder"), KEY) from None
    shape = [len(seen.mean), *(job.options["size"] or seen.size)]
    outputs = _narrow(model, outputs, shape)
    labels = model.config.id2label or {}
    task = {"kind": kind, "classes": [str(labels[index]) for index in sorted(labels)], **seen.fitting}
    if kind == "detection":
        task["decoder"] = "detr"
    loaded = Loaded(model, shape, outputs, seen.mean, seen.std, task if kind else None, seen.color)
    return pretrained.exported(job, loaded)


def _model(folder: Path) -> tuple[Any, str | None, list[str]]:
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    name = (config.architectures or ["no architecture"])[0]
    ending = next((ending for ending in HEADS if name.endswith(ending)), None)
    architecture: Any = getattr(transformers, name, None)
    if not ending or not architecture or not _takes_only_an_image(architecture):
        raise BuildError(
            f"config.json names {name}. This source takes the architectures of transformers that read one "
            f"image and end in {listed(HEADS)}. For others, use `source.torch`.",
            KEY,
        )
    model, loading = architecture.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):
        raise BuildError(f"the checkpoint lacks weights, which would be random: {listed(missing, 4)}.", KEY)
    return model.eval(), *HEADS[ending]


def _takes_only_an_image(architecture: Any) -> bool:
    return list(inspect.signature(architecture.forward).parameters)[1:2] == ["pixel_values"]


def _narrow(model: Any, wanted: list[str], shape: list[int]) -> list[str]:
    """Make `forward` return just those of the outputs `wanted` that it has, and name them."""
    import torch

    forward, options = model.forward, {}
    trained = getattr(model.config, "image_size", None)
    if "interpolate_pos_encoding" in inspect.signature(forward).parameters:
        options["interpolate_pos_encoding"] = shape[1:] not in (trained, [trained, trained])
    if "pooler_output" in wanted:
        with torch.no_grad():
            given = forward(torch.zeros(1, *shape), return_dict=True, **options)
        wanted = [name for name in wanted if name in given]

    def narrowed(pixel_values: Any) -> tuple[Any, ...]:
        result = forward(pixel_values, return_dict=True, **options)
        return tuple(result[name] for name in wanted)

    model.forward = narrowed
    return wanted
