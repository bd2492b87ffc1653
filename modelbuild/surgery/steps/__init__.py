"""The surgery steps. Each is one file, named as recipes name the step, and one line here."""

# ruff: noqa: F401
from modelbuild.surgery.steps.add_outputs import AddOutputs
from modelbuild.surgery.steps.block_mvn import BlockMvn
from modelbuild.surgery.steps.cast_around import CastAround
from modelbuild.surgery.steps.extract import Extract
from modelbuild.surgery.steps.infer_shapes import InferShapes
from modelbuild.surgery.steps.insert import Insert
from modelbuild.surgery.steps.merge import Merge
from modelbuild.surgery.steps.python import Python
from modelbuild.surgery.steps.remove_nodes import RemoveNodes
from modelbuild.surgery.steps.rename import Rename
from modelbuild.surgery.steps.repair import Repair
from modelbuild.surgery.steps.replace import Replace
from modelbuild.surgery.steps.set_attribute import SetAttribute
from modelbuild.surgery.steps.set_constant import SetConstant
from modelbuild.surgery.steps.set_opset import SetOpset
from modelbuild.surgery.steps.set_shapes import SetShapes
from modelbuild.surgery.steps.simplify import Simplify
