"""A frozen graph, a SavedModel or a Keras file, behind one interface."""

from pathlib import Path
from typing import Any

import keras_files
import tensorflow as tf

DEFAULT_SIGNATURE = "serving_default"
NEVER_OUTPUTS = {"Const", "Placeholder", "PlaceholderWithDefault", "NoOp", "Assert"}


def load(path: str) -> "FrozenGraph | SavedModel":
    if Path(path).is_dir():
        return SavedModel(path)
    return KerasModel(path) if keras_files.is_keras(path) else FrozenGraph(path)


class FrozenGraph:
    """Ports are tensors. A node's name stands for its first output."""

    def __init__(self, path: str) -> None:
        self.path = path
        with tf.Graph().as_default() as self.graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
        self.operations = self.graph.get_operations()

    def choices(self) -> dict[str, list[str]]:
        tensors = [tensor.name for operation in self.operations for tensor in operation.outputs]
        return {"inputs": tensors, "outputs": tensors}

    def spelt(self, name: str) -> str:
        return name if ":" in name else f"{name}:0"

    def default_outputs(self) -> list[str]:
        return [
            operation.outputs[0].name
            for operation in self.operations
            if operation.type not in NEVER_OUTPUTS
            and operation.outputs
            and not any(tensor.consumers() for tensor in operation.outputs)
        ]

    def default_inputs(self, outputs: list[str]) -> list[str]:
        """The placeholders that the outputs depend on."""
        nodes = [name.rpartition(":")[0] for name in outputs]
        needed = tf.compat.v1.graph_util.extract_sub_graph(self.graph.as_graph_def(), nodes)
        return [f"{node.name}:0" for node in needed.node if node.op == "Placeholder"]

    def shape(self, name: str) -> Any:
        return self.graph.get_tensor_by_name(name).shape

    def frozen(self, inputs: list[str], outputs: list[str]) -> tuple[Any, dict[str, str]]:
        """The graph to convert, and each port's tensor in it."""
        from tf2onnx import tf_loader

        return tf_loader.from_graphdef(self.path, inputs, outputs)[0], {
            name: name for name in inputs + outputs
        }

    def run(self, feeds: list[dict[str, Any]], outputs: list[str]) -> list[list[Any]]:
        with tf.compat.v1.Session(graph=self.graph) as session:
            return [session.run(outputs, feed) for feed in feeds]


class SavedModel:
    """Ports are the keys of the default signature or, without one, of the first."""

    def __init__(self, path: str) -> None:
        self.loaded = tf.saved_model.load(path)
        if not (signatures := self.loaded.signatures):
            raise ValueError("the SavedModel has no signature. Save it with `signatures`.")
        self._serve(signatures[DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in signatures else min(signatures)])

    def _serve(self, function: Any) -> None:
        self.function = function
        # What follows the arguments among a function's inputs is its captured variables.
        self.inputs = dict(zip(self.function._arg_keywords, self.function.inputs, strict=False))
        self.outputs = dict(zip(sorted(self.function.structured_outputs), self.function.outputs, strict=True))

    def choices(self) -> dict[str, list[str]]:
        return {"inputs": list(self.inputs), "outputs": list(self.outputs)}

    def spelt(self, name: str) -> str:
        return name

    def default_outputs(self) -> list[str]:
        return list(self.outputs)

    def default_inputs(self, outputs: list[str]) -> list[str]:
        return list(self.inputs)

    def shape(self, name: str) -> Any:
        return self.inputs[name].shape

    def frozen(self, inputs: list[str], outputs: list[str]) -> tuple[Any, dict[str, str]]:
        from tf2onnx import tf_loader

        fed = {name: self.inputs[name].name for name in inputs}
        made = {name: self.outputs[name].name for name in outputs}
        graph_def, _ = tf_loader.from_trackable(
            self.loaded, self.function, [*fed.values()], [*made.values()], False
        )
        return graph_def, fed | made

    def run(self, feeds: list[dict[str, Any]], outputs: list[str]) -> list[list[Any]]:
        results = [self._call({name: tf.constant(value) for name, value in feed.items()}) for feed in feeds]
        return [[result[name].numpy() for name in outputs] for result in results]

    def _call(self, feed: dict[str, Any]) -> dict[str, Any]:
        return self.function(**feed)


class KerasModel(SavedModel):
    def __init__(self, path: str) -> None:
        self.loaded = keras_files.load(path)
        self._serve(keras_files.signature(self.loaded))

    def _call(self, feed: dict[str, Any]) -> dict[str, Any]:
        return self.function(*(feed[name] for name in self.inputs))
