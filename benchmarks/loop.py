"""The edit-and-rebuild loop on SSD300, beside DVC driving the stock tools. See docs/benchmarks.md.

    python benchmarks/loop.py [--repeats N] [--folder FOLDER]

DVC is installed into a virtual environment of its own, which a later run in the same folder reuses.
"""

import argparse
import os
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import measure
import numpy as np
import yaml

from modelbuild.check.models import open_model
from modelbuild.cli import scaffold
from modelbuild.engine.store.records import object_path
from modelbuild.engine.toolchains.catalog import Toolchain

RECIPE = "ssd_myriad"
DVC = "dvc==3.67.1"
COLD, NO_OP, SHAVES, MEAN, RESTORE, RESTORE_BLOB = GOALS = {
    "cold": 0.6,
    "nothing changed": 0.25,
    "new shave count": 0.9,
    "new mean": 0.65,
    "outputs deleted": 0.25,
    "only the blob deleted": 0.25,
}
"""The most that modelbuild's time may be of DVC's."""
FLOORS = {COLD: ("bare export, direct compile and one emulated run", 1.2), NO_OP: ("empty doit", 1.5)}
"""What no build system can beat, and how many times that modelbuild may take."""
QUICK_RUNS = 3
"""How often in each repeat a case that takes about a second is run."""


@dataclass(frozen=True)
class Settings:
    """What the user edits."""

    shaves: int = 4
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)


class Ours:
    build, rebuild = measure.BUILD, (*measure.BUILD, "--rebuild")

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        scaffold.create(folder)
        scaffold.add_example(folder, RECIPE)
        self._file = folder / f"recipes/{RECIPE}.yaml"
        self.recipe = yaml.safe_load(self._file.read_bytes())
        self.blob = folder / f"artifacts/{RECIPE}/{RECIPE}.blob"

    def edit(self, settings: Settings) -> None:
        self.recipe["targets"] = {"myriad": {"shaves": settings.shaves}}
        self.recipe["preprocess"]["image"]["mean"] = list(settings.mean)
        self._file.write_text(yaml.safe_dump(self.recipe), encoding="utf-8")

    def delete_outputs(self) -> None:
        shutil.rmtree(self.blob.parent)

    def emulated_run(self) -> float:
        start, model = time.perf_counter(), open_model(self.blob)
        model.run({port.name: np.zeros(port.shape, port.dtype) for port in model.inputs})
        return time.perf_counter() - start


class Peer:
    """Takes the model, its weights and the toolchain from a project that has been built."""

    def __init__(self, folder: Path, dvc: Path, ours: Ours) -> None:
        self.folder, self.blob = folder, folder / "ssd.blob"
        self.build, self.rebuild = (dvc, "repro"), (dvc, "repro", "--force")
        shutil.copytree(Path(__file__).with_name("peer"), folder)
        shutil.copy(ours.folder / "recipes/models/ssd300.py", folder)
        digest = ours.recipe["source"]["torch"]["files"]["backbone"]["sha256"]
        shutil.copyfile(ours.folder / "cache" / object_path(digest), folder / "backbone.safetensors")
        self._std = ours.recipe["preprocess"]["image"]["std"]
        toolchain = Toolchain("openvino2021")
        libraries = f"LD_LIBRARY_PATH={toolchain.environment()['LD_LIBRARY_PATH']}"
        self._openvino = ["env", "-u", "PYTHONPATH", libraries, str(toolchain.python)]
        measure.seconds((dvc, "init", "--no-scm"), folder)
        measure.seconds((dvc, "config", "core.check_update", "false"), folder)

    def edit(self, settings: Settings) -> None:
        params = {
            "python": shlex.quote(sys.executable),
            "openvino": shlex.join(self._openvino),
            "mean": ",".join(f"{255 * value:g}" for value in settings.mean),
            "scale": ",".join(f"{255 * value:g}" for value in self._std),
            "shaves": settings.shaves,
        }
        (self.folder / "params.yaml").write_text(yaml.safe_dump(params), encoding="utf-8")

    def delete_outputs(self) -> None:
        """Those of every stage: DVC keeps them all in the workspace."""
        shutil.rmtree(self.folder / "ir")
        for file in (self.blob, *self.folder.glob("*.onnx")):
            file.unlink()

    def bare_tools(self) -> float:
        """The seconds of an export, and of a compile straight from its file with no wait for a device."""
        direct = ("compile.py", "exported.onnx", "direct.blob", "4", "MYRIAD_DEVICE_CONNECT_TIMEOUT=-1")
        commands = ((sys.executable, "export.py"), (*self._openvino, *direct))
        return sum(measure.seconds(command, self.folder) for command in commands)


def install_dvc(folder: Path) -> Path:
    os.environ["DVC_NO_ANALYTICS"] = "1"
    if not (folder / "bin/dvc").exists():
        measure.seconds((sys.executable, "-m", "venv", folder), folder.parent)
        measure.seconds((folder / "bin/pip", "install", DVC), folder)
    return folder / "bin/dvc"


def cases(project: Ours | Peer, repeat: int) -> Iterator[tuple[str, float]]:
    """Each edit is one that no earlier repeat made, so that no cache has its result."""
    settings = Settings()
    project.edit(settings)
    yield COLD, measure.seconds(project.rebuild, project.folder)
    for case, edited in (
        (SHAVES, replace(settings, shaves=settings.shaves + repeat)),
        (MEAN, replace(settings, mean=(0.5 + repeat / 100,) * 3)),
    ):
        before = project.blob.read_bytes()
        project.edit(edited)
        yield case, measure.seconds(project.build, project.folder)
        assert project.blob.read_bytes() != before, f"{case}: the blob is the same"
    before = project.blob.read_bytes()
    for _ in range(QUICK_RUNS):
        yield NO_OP, measure.seconds(project.build, project.folder)
        for case, delete in ((RESTORE, project.delete_outputs), (RESTORE_BLOB, project.blob.unlink)):
            delete()
            yield case, measure.seconds(project.build, project.folder)
            assert project.blob.read_bytes() == before, "another blob was restored"


def compare(folder: Path, dvc: Path, repeats: int) -> None:
    ours = Ours(folder / "modelbuild")
    ours.edit(Settings())
    # The first build of each is not timed: it downloads and installs.
    our_memory = measure.megabytes(ours.build, ours.folder)
    peer = Peer(folder / "dvc", dvc, ours)
    peer.edit(Settings())
    peer_memory = measure.megabytes(peer.build, peer.folder)

    runs: dict[tuple[str, str], list[float]] = defaultdict(list)
    for repeat in range(1, repeats + 1):
        for name, project in (("ours", ours), ("peer", peer)):
            for case, seconds in cases(project, repeat):
                print(f"{repeat}: {project.folder.name}, {case}: {seconds:.2f} s", file=sys.stderr)
                runs[name, case].append(seconds)
        runs["floor", COLD].append(peer.bare_tools() + ours.emulated_run())
        runs["floor", NO_OP] += [measure.empty_doit(folder) for _ in range(QUICK_RUNS)]
    print_table({key: statistics.median(values) for key, values in runs.items()})
    measure.print_row("peak memory, cold", f"{peer_memory:,.0f} MB", f"{our_memory:,.0f} MB", "", "", "")


def print_table(times: dict[tuple[str, str], float]) -> None:
    measure.print_header("Case", "DVC", "modelbuild", "modelbuild / DVC", "Floor", "modelbuild / floor")
    for case, goal in GOALS.items():
        ours, peer = times["ours", case], times["peer", case]
        floor = ("", "")
        if case in FLOORS:
            (title, most), least = FLOORS[case], times["floor", case]
            floor = (f"{title}: {least:.2f} s", measure.against(ours / least, most))
        measure.print_row(case, f"{peer:.2f} s", f"{ours:.2f} s", measure.against(ours / peer, goal), *floor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 10))
    parser.add_argument("--folder", type=Path, help="where to work, and to keep DVC between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        folder = Path(scratch).absolute()
        compare(folder, install_dvc((arguments.folder or folder).absolute() / "dvc-venv"), arguments.repeats)


if __name__ == "__main__":
    main()
