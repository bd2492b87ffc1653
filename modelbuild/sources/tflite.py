"""A .tflite file as a source."""

from modelbuild.options import Download
from modelbuild.step import Job, Result, Step


def step(location: Download) -> Step:
    return Step("source", run, ("source", "tflite"))


def run(job: Job) -> Result:
    raise NotImplementedError
