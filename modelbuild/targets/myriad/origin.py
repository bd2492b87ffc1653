"""From a name in the network that a tool was given, back to the user's own node."""

from __future__ import annotations

import re
from pathlib import Path

from modelbuild.api.lazy import onnx
from modelbuild.graph import files, walk


class Origins:
    """The nodes of the model in `folder`, which is the one before legalisation.

    Rewrites and tools name what they add after the node that it stands for: `NAME/Mul`, `NAME@weights`.
    """

    def __init__(self, folder: Path) -> None:
        model = files.load_outline(folder / files.MODEL)
        self._all = nodes = list(walk.nodes(model))
        # A constant or an input is known by its first reader, unless a node has that name.
        self._nodes = {name: node for node in reversed(nodes) for name in node.input}
        self._nodes |= {node.name: node for node in nodes}
        self._nodes |= {name: node for node in nodes for name in node.output}
        self._nodes.pop("", None)
        self._tensors = {name for node in nodes for name in (*node.input, *node.output)}

    def find(self, name: str) -> onnx.NodeProto | None:
        """The node with the longest name, or name of a tensor, that `name` starts with."""
        ends = [len(name), *reversed([match.start() for match in re.finditer(r"[/@.]", name)])]
        return next((self._nodes[name[:end]] for end in ends if name[:end] in self._nodes), None)

    def of(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """The user's node that a node of the rewritten network stands for."""
        return self.find(node.name) or self.find(node.output[0]) or node

    def guess(self, name: str) -> onnx.NodeProto | None:
        """For a name that a tool made up, such as LSTMSequenceIE_9: the only node of that operator."""
        nodes = [node for node in self._all if name.startswith(node.op_type)]
        return nodes[0] if len(nodes) == 1 else None

    def tensor(self, name: str) -> str:
        """The user's name for a tensor. One that a rewrite added goes by its node's output."""
        node = None if name in self._tensors else self.find(name)
        return node.output[0] if node else name


def label(node: onnx.NodeProto) -> str:
    """Such as `Sin "/embed/Sin" (module embed)`. An exported node's doc_string is its torch module."""
    name = f'"{node.name}"' if node.name else f'with the output "{node.output[0]}"'
    module = f" (module {node.doc_string})" if re.fullmatch(r".{1,120}", node.doc_string) else ""
    return f"{node.op_type} {name}{module}"
