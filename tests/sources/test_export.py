"""From a torch factory or a hub folder to a verified ONNX file."""

import argparse
import collections
import os
import textwrap
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from modelbuild.api.errors import BuildError
from modelbuild.graph import interface

EXPORTERS = ["torchscript", "dynamo"]
ONES = np.ones((1, 2), np.float32)
LINEAR = "import torch\ndef make():\n    return torch.nn.Linear(2, 1, bias=False)\n"
STATE = {"weight": torch.tensor([[2.0, 3.0]])}
OTHER = {"weight": torch.zeros(1, 2)}


def whole():
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.load_state_dict(STATE)
    return layer


def recipe(source="", export="", inputs="{x: {shape: [1, 2]}}"):
    return f"source:\n  torch: {{factory: net.py:make, {source}}}\nexport: {{inputs: {inputs}, {export}}}\n"


def module(forward, arguments="x", layers="pass"):
    return (
        "import torch\nfrom torch import nn\n\nclass make(nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n        {layers}\n\n"
        f"    def forward(self, {arguments}):\n{textwrap.indent(forward, ' ' * 8)}\n"
    )


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.slow
def test_the_opset_asked_for_is_written_in_eval_mode_and_with_no_path(project, source, exporter):
    layers = (
        "nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Hardswish(), nn.LayerNorm(6), nn.Softmax(1)"
    )
    project.write(
        "recipes/net.py", module("return self.body(x)", layers=f"self.body = nn.Sequential({layers})")
    )
    made = source(recipe(export=f"opset: 11, exporter: {exporter}", inputs="{x: {shape: [n, 3, 8, 8]}}"))
    assert interface.opset(made.model) == 11
    assert [port.shape for port in interface.inputs(made.model)] == [["n", 3, 8, 8]]
    np.testing.assert_allclose(made(x=np.ones((5, 3, 8, 8), "f"))["output"].sum(axis=1), 1, rtol=1e-5)
    assert "body.5" in [node.doc_string for node in made.model.graph.node if node.op_type == "Softmax"]
    assert b"net.py" not in made.model.SerializeToString()


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.slow
def test_inputs_and_outputs_keep_the_recipes_names_and_order(project, source, exporter):
    forward = "return {'less': a - b * scale, 'same': a, 'none': None, 'pair': [b + 1, b + 2]}"
    project.write("recipes/net.py", module(forward, "unused, a, scale=2, b=None"))
    inputs = "{b: {shape: [1, 2]}, unused: {shape: [3], dtype: int64}, a: {shape: [1, 2]}}"
    made = source(recipe(export=f"exporter: {exporter}, outputs: [less, same, 1, 2]", inputs=inputs))
    assert [port.name for port in interface.inputs(made.model)] == ["b", "unused", "a"]
    outputs = made(a=ONES * 10, b=ONES, unused=np.zeros(3, np.int64))
    firsts = [(name, value[0, 0]) for name, value in outputs.items()]
    assert firsts == [("less", 8), ("same", 10), ("1", 2), ("2", 3)]


@pytest.mark.parametrize("wrap", ["", "nn.DataParallel"])
def test_a_default_argument_is_no_input(project, source, wrap):
    code = module("return x * scale", "x, scale: int = 2") + f"Net = make\nmake = lambda: {wrap}(Net())\n"
    project.write("recipes/net.py", code)
    assert source(recipe())(x=ONES)["output"].tolist() == [[2, 2]]


def test_a_scripted_model_keeps_its_weights_and_both_branches(project, source):
    forward = "if x.min() < 0:\n    return self.layer(x)\nreturn -x"
    code = module(forward, layers="self.layer = nn.Linear(2, 2)")
    project.write("recipes/net.py", code + "Net = make\nmake = lambda: torch.jit.script(Net())\n")
    assert "If" in [node.op_type for node in source(recipe()).model.graph.node]
    project.edit("recipes/net.py", "x):", "x, floor: float = 0.0):")
    project.edit("recipes/net.py", "< 0", "< floor")
    assert source(recipe())(x=ONES)["output"].tolist() == [[-1, -1]]
    assert source(recipe(export="args: {floor: 2.0}"))(x=ONES)["output"].tolist() != [[-1, -1]]


def test_an_operator_that_torch_writes_only_in_a_later_opset_is_lowered(project, source):
    project.write("recipes/net.py", module("return torch.einsum('ij,kj->ik', x, x)"))
    made = source(recipe(export="opset: 11"))
    assert interface.opset(made.model) == 11
    assert made(x=ONES)["output"].tolist() == [[2]]


@pytest.mark.parametrize("condition", ["x.shape[1] > 80", "x.min() < 0"])
@pytest.mark.slow
def test_a_branch_that_tracing_froze_fails_with_the_tracers_warning(project, source, condition):
    project.write("recipes/net.py", module(f"if {condition}:\n    return x * 2\nreturn x + 1"))
    with pytest.raises(BuildError, match=r"(?s)Tracing keeps one path.*tracing net.py:10"):
        source(recipe(inputs="{x: {shape: [1, width]}}"))


def test_a_harmless_branch_is_a_warning(project, source):
    project.write("recipes/net.py", module("assert x.shape[1] == 2\nreturn x + 1"))
    (warning,) = source(recipe()).result.warnings
    assert warning.startswith("tracing net.py:10: Converting a tensor")


def test_torchs_own_checks_of_sizes_are_no_warning(project, source):
    layers = "self.body = nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4))"
    project.write("recipes/net.py", module("return self.body(x)", layers=layers))
    assert not source(recipe(inputs="{x: {shape: [1, 4, 8, 8]}}")).result.warnings


@pytest.mark.slow
def test_a_size_baked_in_by_torchs_own_layer_is_put_down_to_tracing(project, source):
    layers = "self.attend = nn.MultiheadAttention(8, 2)"
    project.write("recipes/net.py", module("return self.attend(x, x, x)[0]", layers=layers))
    with pytest.raises(BuildError, match="Tracing keeps one path"):
        source(recipe(export="exporter: torchscript", inputs="{x: {shape: [length, 1, 8]}}"))
    made = source(recipe(inputs="{x: {shape: [length, 1, 8]}}"))
    assert made(x=np.ones((7, 1, 8), "f"))["output"].shape == (7, 1, 8)
    assert made.result.notes[0].startswith("exported with dynamo")


@pytest.mark.parametrize(
    ("forward", "note"),
    [
        ("return torch.fft.rfft(x).real", "exported with dynamo"),
        ("return nn.functional.fold(x[None], (1, 2), 1)", "took opset 20"),
    ],
)
@pytest.mark.slow
def test_what_the_recipe_leaves_open_is_chosen_and_said(project, source, forward, note):
    project.write("recipes/net.py", module(forward))
    assert source(recipe()).result.notes[0].startswith(note)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.slow
def test_a_dict_of_tensors_and_plain_values_reach_forward(project, source, exporter):
    forward = "y = (batch['a'] - batch['b']) * times + extra\nreturn y if final else (y, y)"
    project.write("recipes/net.py", module(forward, "batch, times, extra, other=0, final=False"))
    inputs = "{final: true, b: {shape: [n, 2]}, extra: {shape: [1]}, a: {shape: [n, 2]}, times: 3}"
    made = source(recipe(export=f"exporter: {exporter}", inputs=inputs))
    assert made(a=ONES * 5, b=ONES, extra=ONES[0, :1])["output"].tolist() == [[13, 13]]


@pytest.mark.parametrize(
    ("forward", "arguments", "inputs"),
    [
        ("return batch['a'] * 2", "batch", "{a: {shape: [1, 2]}}"),
        ("return pair[0] * 3 - pair[1]", "pair", "{a: {shape: [1, 2]}, b: {shape: [1, 2]}}"),
        ("return named['a'] * named['times']", "**named", "{a: {shape: [1, 2]}, times: 2}"),
        ("return x * times - y", "x, times, y", "{a: {shape: [1, 2]}, b: {shape: [1, 2]}, times: 3}"),
    ],
    ids=["one key", "list", "keywords", "between"],
)
def test_other_signatures(project, source, forward, arguments, inputs):
    project.write("recipes/net.py", module(forward, arguments))
    made = source(recipe(inputs=inputs))
    assert made(**{port.name: ONES for port in interface.inputs(made.model)})["output"].tolist() == [[2, 2]]


def test_a_comment_changes_what_was_found_and_not_the_seeded_export(project, source):
    project.write("recipes/net.py", "import helper\nmake = helper.make\n")
    project.write("helper.py", LINEAR)
    first = source(recipe())
    project.write("helper.py", f"# a comment\n{LINEAR}")
    second = source(recipe())
    assert first.model == second.model
    assert first.found.files["helper.py"] != second.found.files["helper.py"]
    assert "torch" in first.found.packages


def test_a_factory_may_use_relative_imports_or_be_named_by_its_module(project, source):
    project.write("recipes/zoo/parts.py", LINEAR)
    project.write("recipes/zoo/types.py", "from .parts import make\n")
    by_file = source(recipe().replace("net.py", "zoo/types.py"))
    assert by_file.model == source(recipe().replace("net.py", "zoo.types")).model
    assert by_file.found.files["recipes/zoo/parts.py"]


@pytest.mark.parametrize(
    ("code", "export", "words", "key"),
    [
        ("def mkae(): pass", "", "Closest: mkae", "source"),
        ("def make(): return 3", "", "returned int, not an nn.Module", "source"),
        ("def make(:", "", "SyntaxError", "source"),
        ("import sys\nsys.exit(3)", "", "SystemExit: 3\nrecipes/net.py:2", "source"),
        (module("return x @ x"), "", "on x [1, 2], the model raised RuntimeError", "export"),
        (module("return x, -x"), "outputs: y", "1 named here, and 2 returned", "export"),
        (module("return -x"), "outputs: x", '"x" is used twice', "export"),
        (module("return 'cat'"), "", "the model returns str", "export"),
        (module("return torch.fft.fft(x).real"), "exporter: torchscript", "Try `exporter: dynamo`", None),
        (module("return x", "x, iters=1"), "args: {iter: 2}", "Closest: iters", "export"),
    ],
    ids=range(10),
)
def test_a_mistake_in_the_model_is_told_without_torchs_lines(project, source, code, export, words, key):
    project.write("recipes/net.py", code)
    with pytest.raises(BuildError) as caught:
        source(recipe(export=export))
    assert words in str(caught.value) and "site-packages" not in str(caught.value)
    assert next(iter(caught.value.key), None) == key


@pytest.mark.parametrize(
    "saved",
    [
        STATE,
        {"epoch": 3, "optimizer": {"state": {0: {"step": torch.ones(1)}}}, "run": {"net": STATE}},
        {"state_dict": {"module._orig_mod.weight": STATE["weight"]}},
        {"ema": OTHER, "model": STATE},
        {"model": STATE, "args": argparse.Namespace(lr=0.1), "best": np.float64(0.9)},
        {"state_dict": {"net.weight": STATE["weight"], "criterion.weight": torch.ones(3)}},
        {"state_dict": {"ema.weight": OTHER["weight"], "model.weight": STATE["weight"]}},
        {"state_dict": STATE | {"loss_cls.weight": torch.ones(3)}, "meta": Path("run"), "log": np.ones(3)},
        {"model": whole(), "config": collections.defaultdict(list, a=[range(3)])},
    ],
    ids=["bare", "nested", "wrapped", "usual", "arguments", "prefix", "average", "foreign", "module"],
)
def test_weights_are_found_in_a_checkpoint(project, source, saved):
    project.write("recipes/net.py", LINEAR)
    torch.save(saved, "recipes/w.pt")
    assert source(recipe("weights: w.pt"))(x=ONES)["output"] == 5


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (STATE | {"bias": torch.ones(1)}, "The model lacks: bias"),
        ({"kernel": torch.ones(1, 2)}, "It lacks: weight"),
        ({"weight": torch.ones(2, 2)}, "weight is [2, 2], not [1, 2]"),
        ({"a": STATE, "b": OTHER}, "several state dicts that fit: a, b"),
        ({"epoch": 1}, "holds no state dict"),
        ({"net.weight": STATE["weight"], "net.head.bias": torch.ones(1)}, "The model lacks: head.bias"),
        (b"<!DOCTYPE html><html>", "an HTML page"),
    ],
    ids=range(7),
)
def test_weights_load_strictly(project, source, saved, words):
    project.write("recipes/net.py", LINEAR)
    if isinstance(saved, bytes):
        project.write("recipes/w.pt", saved)
    else:
        torch.save(saved, "recipes/w.pt")
    with pytest.raises(BuildError) as caught:
        source(recipe("weights: w.pt"))
    assert words in str(caught.value)
    assert caught.value.key == ("source", "torch", "weights")


@pytest.mark.parametrize(
    "options", [{}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}], ids=str
)
def test_nothing_that_a_checkpoint_names_is_called(project, source, tmp_path, options):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    project.write("recipes/net.py", LINEAR)
    torch.save({"callback": MakesFolder(), "model": whole()}, "recipes/w.pt", **options)
    assert source(recipe("weights: w.pt"))(x=ONES)["output"] == 5
    assert not (tmp_path / "ran").exists()


def test_the_recipe_picks_among_sets_of_weights(project, source):
    project.write("recipes/net.py", LINEAR)
    saved = {"model.weight": OTHER["weight"], "ema.weight": STATE["weight"]}
    torch.save({"state_dict": saved}, "recipes/w.pt")
    assert "`weights_key` picks state_dict.ema" in source(recipe("weights: w.pt")).result.notes[0]
    assert source(recipe("weights: w.pt, weights_key: state_dict.ema"))(x=ONES)["output"] == 5


def test_a_traced_file_is_named_for_what_it_is_and_is_a_whole_source(project, source):
    project.write("recipes/net.py", LINEAR)
    torch.jit.trace(whole(), torch.ones(1, 2)).save("recipes/traced.pt")
    with pytest.raises(BuildError, match="it is a TorchScript model") as caught:
        source(recipe("weights: traced.pt"))
    assert source(str(caught.value).split("`")[1])(input=ONES)["output"] == 5


class Scripted(torch.nn.Module):
    def forward(self, batch: dict[str, torch.Tensor], times: int = 2) -> dict[str, torch.Tensor]:
        return {"sum": batch["a"] * times + batch["b"]}


def test_a_scripted_file_needs_its_inputs_and_takes_dicts(project, source):
    project.write("recipes/net.py", "")
    torch.jit.script(Scripted()).save("recipes/s.pt")
    with pytest.raises(BuildError, match="does not record its inputs"):
        source("source: {torchscript: s.pt}")
    made = source("source: {torchscript: s.pt}\nexport: {inputs: {a: {shape: [n, 2]}, b: {shape: [2]}}}")
    assert made(a=ONES, b=ONES[0])["sum"].tolist() == [[3, 3]]


def test_files_and_arguments_reach_the_factory(project, source):
    code = """
        import safetensors.torch, torch

        def make(start, times):
            layer = torch.nn.Linear(2, 1, bias=False)
            layer.weight.data = safetensors.torch.load_file(start)["weight"] * times
            return layer
        """
    project.write("recipes/net.py", code)
    safetensors.torch.save_file(STATE, "recipes/w.safetensors")
    assert source(recipe("files: {start: w.safetensors}, args: {times: 1e1}"))(x=ONES)["output"] == 50


def hub(options=""):
    return recipe(options).replace("torch: {factory: net.py:make", "hub: {repo: ../hub, model: make")


def test_a_hubs_models_package_and_the_projects_stay_apart_in_either_order(project, source):
    project.write("models/__init__.py", "")
    project.write("models/net.py", module("return x * 2"))
    project.write("recipes/net.py", "from models.net import make")
    project.write("hub/models/net.py", module("return x * 3"))
    project.write("hub/hubconf.py", "from models.net import make")
    assert [source(text)(x=ONES)["output"][0, 0] for text in (recipe(), hub(), recipe())] == [2, 3, 2]


def test_a_hub_model_takes_weights_and_its_dependencies_are_checked(project, source):
    project.write("hub/hubconf.py", f"dependencies = ['torch', 'numpy']\n{LINEAR}")
    safetensors.torch.save_file(STATE, "recipes/w.safetensors")
    assert source(hub("weights: w.safetensors"))(x=ONES)["output"] == 5
    project.edit("hub/hubconf.py", "numpy", "absent_package")
    with pytest.raises(BuildError, match="not installed: absent_package"):
        source(hub())


def test_hub_code_that_checks_a_downloads_hash_still_does(project, source):
    load = "torch.hub.load_state_dict_from_url('https://example.org/w-0123abcd.pt', check_hash=True)"
    project.write("hub/hubconf.py", f"import torch\ndef make():\n    {load}")
    torch.save(STATE, "w-0123abcd.pt")
    with pytest.raises(BuildError, match="the code expects 0123abcd"):
        source(hub())


def test_hub_code_loads_a_checkpoint_that_was_saved_from_a_gpu(project, source, monkeypatch):
    with monkeypatch.context() as saving:
        saving.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(STATE, project.root / "gpu.pt")
    assert b"cuda:0" in (project.root / "gpu.pt").read_bytes()
    load = f"net.load_state_dict(torch.load({str(project.root / 'gpu.pt')!r}))\n    return net"
    project.write("hub/hubconf.py", f"{LINEAR.replace('return', 'net =')}    {load}")
    assert source(hub())(x=ONES)["output"] == 5
