"""The step `dataset`, which reads and checks the labels once, and the dataset as later steps stream it."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job, Output, Result, Step
from modelbuild.check.evaluate import formats, names
from modelbuild.check.evaluate.formats import Entry
from modelbuild.check.evaluate.locate import KEY, Located
from modelbuild.check.tasks import step as task_step

HEAD, ENTRIES = "dataset.json", "entries.jsonl"


@dataclass(frozen=True)
class Dataset:
    """Entries as `formats` describes them, with the model's class numbers."""

    file: Path
    folders: Mapping[str, Path]
    total: int
    has_labels: bool
    names: list[str] | None
    """The model's classes, or else the dataset's."""
    limit: int | None = None

    @classmethod
    def of(cls, job: Job) -> "Dataset":
        """From a job with the input `dataset`, and those of `Located.images`."""
        folder = job.inputs["dataset"]
        return cls(folder / ENTRIES, job.inputs, **json.loads((folder / HEAD).read_bytes()))

    def at_most(self, count: int | None) -> "Dataset":
        """Spread evenly, as folders sort by class."""
        return replace(self, limit=min(count or len(self), len(self)))

    def __len__(self) -> int:
        return self.limit or self.total

    def __iter__(self) -> Iterator[Entry]:
        count = len(self)
        with self.file.open("rb") as lines:
            for index, line in enumerate(lines):
                if index * count % self.total < count:
                    yield json.loads(line)

    def path(self, place: list[str]) -> Path:
        return self.folders[place[0]] / place[1]


def step(located: Located, task: Output, limit: int | None) -> Step:
    options = {"format": located.format, "only": located.only, "limit": limit}
    return Step("dataset", run, KEY, options, {"task": task, **located.images, **located.labels}, ("pyyaml",))


def run(job: Job) -> Result:
    task = task_step.read(job.inputs["task"])
    if task is None:
        raise BuildError("this model has no task to be scored on. Add `task: {kind: ...}`.", ("evaluate",))
    try:
        return _write(job, task)
    except BuildError as error:
        raise BuildError(str(error), KEY) from None


def _write(job: Job, task: Mapping[str, Any]) -> Result:
    if job.options["format"] == "yolo":
        listing = formats.yolo(job.inputs, job.options["only"], task["kind"])
    elif job.options["format"] == "coco":
        listing = formats.coco(job.inputs["index"], job.inputs["images 0"], task)
    else:
        listing = formats.folder(job.inputs["images 0"], task)
    indices, warning = None, None
    if listing.names and task["classes"]:
        indices, warning = names.match(listing.names, task["classes"])
        if job.options["format"] == "yolo" and indices != sorted(indices):
            warning = "the dataset numbers its classes otherwise than the model. They are matched by name."

    whole, total, objects, has_labels = job.scratch / ENTRIES, 0, 0, False
    digest = hashlib.sha256()  # of the names and labels, whatever the model
    with whole.open("w", encoding="utf-8") as file:
        for entry in listing.entries:
            digest.update(json.dumps(entry).encode())
            _renumber(entry, indices, task)
            total, objects = total + 1, objects + len(entry.get("objects", ()))
            has_labels = has_labels or len(entry) > 1
            print(json.dumps(entry), file=file)
    if not total:
        raise BuildError("the dataset holds no images.")
    if "objects" in entry and not objects:
        raise BuildError(f"none of the dataset's {total} images has a label with an object in it.")
    if "mask" in entry and indices and indices != list(range(len(indices))):
        raise BuildError("the masks number the classes otherwise than the model does.")

    chosen = Dataset(whole, {}, total, has_labels, None).at_most(job.options["limit"])
    with (job.out / ENTRIES).open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(entry)}\n" for entry in chosen)
    head = {"total": len(chosen), "has_labels": has_labels, "names": task["classes"] or listing.names}
    (job.out / HEAD).write_text(json.dumps(head), encoding="utf-8")
    summary = f"{len(chosen)} of " * (len(chosen) < total) + f"{total} image{'s' * (total > 1)}"
    if objects and len(chosen) == total:
        summary += f", {objects} objects"
    elif not has_labels:
        summary += ", no labels"
    facts = {"images": len(chosen), "sha256": digest.hexdigest()}
    return Result(summary, warnings=[warning] if warning else [], facts=facts)


def _renumber(entry: Entry, indices: list[int] | None, task: Mapping[str, Any]) -> None:
    for labelled in itertools.chain([entry] if "class" in entry else [], entry.get("objects", ())):
        index = labelled["class"] = indices[labelled["class"]] if indices else labelled["class"]
        if task["classes"] and index >= len(task["classes"]):
            raise BuildError(
                f"{entry['image'][1]} has class {index}, and the model has {len(task['classes'])}."
            )
        if task["kind"] == "instances" and not labelled.keys() & {"polygons", "rle"}:
            raise BuildError(
                f"an object in {entry['image'][1]} has a box, and no outline to score a mask on."
            )
