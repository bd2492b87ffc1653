"""The surgery steps. Each is one file, named as recipes name the step, and one line here.

A step is a class that mixes `Operation` into its options. Its `apply` edits the model and returns an `Edit`.
The check, the report and the JSON Schema follow from that.
"""

# ruff: noqa: F401
from modelbuild.edit.surgery.steps.add_outputs import AddOutputs
from modelbuild.edit.surgery.steps.block_mvn import BlockMvn
from modelbuild.edit.surgery.steps.cast_around import CastAround
from modelbuild.edit.surgery.steps.extract import Extract
from modelbuild.edit.surgery.steps.infer_shapes import InferShapes
from modelbuild.edit.surgery.steps.insert import Insert
from modelbuild.edit.surgery.steps.merge import Merge
from modelbuild.edit.surgery.steps.python import Python
from modelbuild.edit.surgery.steps.remove_nodes import RemoveNodes
from modelbuild.edit.surgery.steps.rename import Rename
from modelbuild.edit.surgery.steps.repair import Repair
from modelbuild.edit.surgery.steps.replace import Replace
from modelbuild.edit.surgery.steps.set_attribute import SetAttribute
from modelbuild.edit.surgery.steps.set_constant import SetConstant
from modelbuild.edit.surgery.steps.set_opset import SetOpset
from modelbuild.edit.surgery.steps.set_shapes import SetShapes
from modelbuild.edit.surgery.steps.simplify import Simplify
