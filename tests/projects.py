"""A temporary project, driven through the real `doit` and `modelbuild` commands."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from modelbuild.cli import scaffold

REPOSITORY = Path(__file__).parent.parent
PROGRAMS = Path(sys.executable).parent


@dataclass
class Run:
    code: int
    out: str
    steps: list = field(default_factory=list)

    @property
    def status(self):
        return {step["task"]: step["status"] for step in self.steps}

    @property
    def built(self):
        return {task for task, status in self.status.items() if status == "built"}

    def ok(self):
        assert self.code == 0, self.out
        return self

    def fails(self, *words):
        assert self.code != 0, self.out
        assert "Traceback" not in self.out, self.out
        for word in words:
            assert word in self.out, self.out
        return self


class Project:
    def __init__(self, root):
        self.root = root
        self.env = {}
        scaffold.create(root)

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return file

    def edit(self, path, old, new):
        file = self.root / path
        text = file.read_text()
        assert old in text
        file.write_text(text.replace(old, new))

    def onnx(self, path, text):
        import onnx

        return self.write(path, onnx.parser.parse_model(text).SerializeToString())

    def example(self, name):
        scaffold.add_example(self.root, name)

    def start(self, program, *args, **options):
        return subprocess.Popen(
            [PROGRAMS / program, *map(str, args)],
            cwd=self.root,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            **options,
        )

    def run(self, program, *args, **options):
        process = self.start(program, *args, **options)
        out, _ = process.communicate(timeout=900)
        return Run(process.returncode, out)

    def doit(self, *args):
        return self.run("doit", *args)

    def cli(self, *args):
        return self.run("modelbuild", *args)

    def build(self, *args, **options):
        summary = self.root.with_name(f"{self.root.name}.summary.json")
        summary.unlink(missing_ok=True)
        run = self.run("doit", "build", *args, "--summary", summary, **options)
        run.steps = json.loads(summary.read_bytes())["steps"] if summary.exists() else []
        return run

    def artifact(self, name, file):
        return self.root / "artifacts" / name / file

    def artifacts(self):
        folder = self.root / "artifacts"
        return {
            path.relative_to(folder).as_posix(): path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }

    def manifest(self, name):
        return json.loads(self.artifact(name, "manifest.json").read_bytes())
