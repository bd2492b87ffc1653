"""The source `timm`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from modelbuild.api.errors import BuildError, closest, listed
from modelbuild.api.options import Location
from modelbuild.api.source import SourceContext
from modelbuild.api.step import File, Input, Job, Result, Step
from modelbuild.sources import pretrained
from modelbuild.sources.pretrained import Loaded, Pretrained
from modelbuild.sources.torch import checkpoint

KEY = ("source", "timm")
RESIZES = {"center": "crop", "squash": "stretch", "border": "letterbox"}


class TimmSource(Pretrained):
    """An image classifier or feature extractor of timm."""

    model: Annotated[str, Field(min_length=1), BeforeValidator(pretrained.folder_or_name)]
    """A name such as resnet50.a1_in1k, OWNER/NAME on the Hugging Face hub, or a folder with its files.
    @COMMIT after a name picks a revision."""
    weights: Location | None = None
    """Your own state dict for this architecture, with any number of classes."""

    image_input = "input"

    def step(self, context: SourceContext) -> Step:
        inputs: dict[str, Input] = {}
        if self.weights:
            inputs["weights"] = self.weights.input((*KEY, "weights"))
        if pretrained.is_folder(self.model):
            inputs["folder"] = File(self.model, KEY)
        elif "/" in self.model:
            inputs["folder"] = pretrained.hub_model(self.model, KEY)
        elif "." in self.model and not self.weights:
            inputs["folder"] = pretrained.hub_model(f"timm/{self.model}", KEY)
        name = None if "folder" in inputs else self.model
        return self._step(context, run, inputs, ("timm",), name=name)


def run(job: Job) -> Result:
    pretrained.prepare("timm", KEY)
    job.progress("importing timm")
    import timm

    name = job.options["name"] or f"local-dir:{job.inputs['folder']}"
    if job.options["name"] and not timm.is_model(name):
        raise BuildError(f'timm has no model "{name}". {closest(name, timm.list_models())}', KEY)
    timm.layers.set_fused_attn(False)
    weights = job.inputs.get("weights") or (_default_weights(job, name) if job.options["name"] else None)
    try:
        model = timm.create_model(name, pretrained=weights is None, exportable=True)
    except Exception as error:  # timm has no class of its own
        raise pretrained.cannot_load("timm", error, KEY) from None
    count = model.num_classes
    if weights:
        _load(model, weights)
    config = timm.data.resolve_model_data_config(model)
    channels, *size = config["input_size"]
    if job.options["size"] not in (None, size):
        size = job.options["size"]
        if hasattr(model, "set_input_size"):
            model.set_input_size(img_size=tuple(size))
    task = {
        "kind": "classification",
        "classes": _classes(model) if model.num_classes == count else None,
        "resize": RESIZES[config["crop_mode"]],
        "crop_ratio": min(config["crop_pct"], 1),
        "interpolation": "bilinear" if config["interpolation"] == "bilinear" else "bicubic",
    }
    outputs = ["logits" if model.num_classes else "features"]
    mean, std = list(config["mean"]), list(config["std"])
    loaded = Loaded(model, [channels, *size], outputs, mean, std, task if model.num_classes else None)
    return pretrained.exported(job, loaded)


def _default_weights(job: Job, name: str) -> Path:
    """For a name with no tag, whose weights only timm knows."""
    import timm

    config = timm.models.get_pretrained_cfg(name)
    if not (config and config.hf_hub_id):
        tagged = listed(timm.list_pretrained(f"{name}.*"))
        advice = f"Name one of {tagged}, or give `weights`." if tagged else "Give `weights`."
        raise BuildError(f"timm has no default weights for {name}. {advice}", KEY)
    repository = config.hf_hub_id + (f"{name}.{config.tag}" if config.hf_hub_id.endswith("/") else "")
    (named := job.scratch / "model.safetensors").symlink_to(job.download(f"hf://{repository}/{named.name}"))
    return named


def _load(model: Any, weights: Path) -> None:
    """The classifier gets as many classes as the file has."""
    layers = model.pretrained_cfg.get("classifier") or ()
    layer = layers if isinstance(layers, str) else next(iter(layers), "")
    try:
        state = checkpoint.state_for(model, weights)
        count = len(state.get(f"{layer}.weight", ()))
        if layer and count != model.num_classes:
            model.reset_classifier(count)
        checkpoint.load_state(model, state, weights)
    except BuildError as error:
        raise BuildError(str(error), (*KEY, "weights")) from None


def _classes(model: Any) -> list[str] | None:
    import timm

    config = model.pretrained_cfg
    if names := config.get("label_names"):
        names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        return list(map(str, names))
    if subset := timm.data.infer_imagenet_subset(model):
        known = timm.data.ImageNetInfo(subset)
        return [known.index_to_description(index) for index in range(model.num_classes)]
    return None
