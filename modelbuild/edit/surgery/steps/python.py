"""The step `python`."""

from __future__ import annotations

from typing import Any, ClassVar

from pydantic import model_validator

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import gs, onnx
from modelbuild.api.options import Function, Options, Plain
from modelbuild.edit.surgery import declarations
from modelbuild.edit.surgery.operation import Context, Edit, Operation
from modelbuild.engine.project_code.session import project_code
from modelbuild.graph.edit import Editor


class Python(Options, Operation):
    """Calls a function of the project, which edits an onnx-graphsurgeon graph in place."""

    runs_project_code: ClassVar[bool] = True

    function: Function
    """FILE:CALLABLE or MODULE:CALLABLE. It is given the graph, then `args`."""
    args: dict[str, Plain] = {}
    """Keyword arguments."""

    @model_validator(mode="before")
    @classmethod
    def _function_alone(cls, data: Any) -> Any:
        return {"function": data} if isinstance(data, str) else data

    def apply(self, model: onnx.ModelProto, context: Context) -> Edit:
        # Not in place: the function may export or fold the graph, for which the weights must be in it.
        editor = Editor(model)
        with project_code(context.job) as load:
            result = load(self.function)(editor.graph, **self.args)
        # A graph's own methods return it, so a function may well end in `return graph.cleanup()`.
        if isinstance(result, gs.Graph):
            editor.graph = result
        elif result is not None:
            message = f"the function returned a {type(result).__name__}. It must edit the graph in place."
            raise BuildError(message, ("function",))
        if not editor.graph.outputs:
            raise BuildError("the function left the graph with no outputs.", ("function",))
        try:
            model = editor.model()
        except (
            AttributeError,
            TypeError,
            ValueError,
        ) as error:  # onnx-graphsurgeon checks nothing it is given
            raise BuildError(f"the function left a graph that is not ONNX: {error}", ("function",)) from None
        declarations.refresh(model, context.original)
        return Edit(model)
