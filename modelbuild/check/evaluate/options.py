"""The section `evaluate`."""

from typing import Annotated

from pydantic import Field, PositiveInt

from modelbuild.api.options import Options, ProjectPath


class Evaluate(Options):
    """The dataset on which the reference and each target are scored."""

    data: ProjectPath
    """Ultralytics' data.yaml, COCO's JSON, a folder for each class, or a folder of images with no labels."""
    images: ProjectPath | None = None
    """For COCO's JSON: the folder of the images, if it is not in a usual place."""
    limit: PositiveInt | None = None
    """Score only this many images, spread evenly over the dataset."""
    max_drop: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Fail if a target's main metric is more than this below the reference's. 0.01 is one point."""
