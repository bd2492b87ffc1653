"""A recipe's steps, run in this process: a build would import torch anew for each model."""

import yaml

from modelbuild.api.step import File, Job, Output
from modelbuild.check.tasks import decode
from modelbuild.check.tasks import step as task_step
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.graph.model import OnnxModel
from modelbuild.recipe import feeds, schema
from modelbuild.recipe.planner import plan
from modelbuild.recipe.tasks import with_task


class Steps:
    def __init__(self, folder, text):
        data = yaml.safe_load(text)
        recipe = schema.naming(data).model_validate(data)
        self.plan, self.folder, self.results = plan("net", recipe), folder, {}
        if recipe.has_task:
            self.plan = with_task(self.plan, recipe)

    def run(self, name):
        """Its folder."""
        step, out = self.plan.steps[name], self.folder / "steps" / name
        if name not in self.results:
            inputs = {
                label: self._input(item, out / ".." / f"{name} {label}")
                for label, item in step.inputs.items()
            }
            scratch = out.with_name(f"{name} scratch")
            scratch.mkdir(parents=True), out.mkdir()
            self.results[name] = step.function(Job(step.options, inputs, out, scratch, project=self.folder))
        return out

    def _input(self, item, narrowed):
        if isinstance(item, File):
            return self.folder / item.path
        assert isinstance(item, Output)
        files, narrowed = self.run(item.step), narrowed.resolve()
        narrowed.mkdir()
        for file in (file for pattern in item.only for file in files.glob(pattern)):
            (narrowed / file.name).symlink_to(file)
        return narrowed

    def graph(self, target):
        """What the target is given."""
        return OnnxModel(self.run(self.plan.targets[target].graph.step) / "model.onnx")

    def predictor(self, target):
        model, task = self.graph(target), task_step.read(self.run("task"))
        (feed,) = feeds.sent(self.plan.steps[self.plan.targets[target].upstream.reference.step]).values()
        return Predictor(model.run, task, decode.decoder(task, None), model.inputs[0], feed)
