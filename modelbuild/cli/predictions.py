"""What `modelbuild run` does with a photograph, given an artifact that has a task."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, printable
from modelbuild.api.port import Port
from modelbuild.api.step import Job
from modelbuild.check.evaluate.subject import decoder_of, fast_runner
from modelbuild.check.tasks import drawing
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.cli.subject import Runnable
from modelbuild.engine.store import layout


@contextlib.contextmanager
def predictor_of(subject: Runnable) -> Iterator[Predictor]:
    """While a decoder of the user's is open, the working folder is the project's root."""
    assert subject.manifest
    manifest, task = subject.manifest, subject.manifest["task"]
    is_users = ":" in task["decoder"]
    if is_users and not subject.is_recipe:
        raise BuildError(
            f"the decoder is code of a project, {task['decoder']}. There, run the recipe by its name."
        )
    (feed,) = subject.feeds.values()
    # The predictor gives real values with four axes, and the runner brings them to the artifact's own form.
    dtype = "float32" if "scale" in feed else feed["dtype"]
    port = Port(feed["name"], dtype, [1, *feed["shape"]] if len(feed["shape"] or ()) == 3 else feed["shape"])
    run = fast_runner(subject.model, [Port(**output) for output in manifest["outputs"]])
    with tempfile.TemporaryDirectory() as scratch:
        job = Job({}, {}, Path(scratch), Path(scratch), project=layout.project_root() if is_users else Path())
        with decoder_of(job, task) as decoder:
            yield Predictor(run, task, decoder, port, feed)


def lines(result: Mapping[str, Any], min_score: float) -> Iterator[str]:
    entries = result.get("detections", result.get("classes", result.get("segments")))
    for entry in entries:
        box = "  [{:.0f}, {:.0f}, {:.0f}, {:.0f}]".format(*entry["box"]) if "box" in entry else ""
        yield printable(drawing.caption(entry)) + box
    if not entries:
        yield f"nothing with a score of {min_score:g} or more"
