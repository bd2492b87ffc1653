"""A .rknn file. Only a board runs it; the JSON at its end lists its ports."""

from __future__ import annotations

import json
import struct

from modelbuild.api.description import Description
from modelbuild.api.errors import Unsupported
from modelbuild.api.model import Model, Tensors
from modelbuild.api.port import Port
from modelbuild.graph import files

HEADER = struct.Struct("<4s12xQ40x")
"""The magic number, and the length of the network, which the JSON's length and the JSON follow."""


class RknnModel(Model):
    """Its ports are as stored. Rockchip's runtime converts to them from bytes or floats, in either layout."""

    suffixes = (".rknn",)

    def describe(self) -> Description:
        try:
            with self.path.open("rb") as file:
                magic, length = HEADER.unpack(file.read(HEADER.size))
                file.seek(length + 8, 1)
                record = json.loads(file.read()) if magic == b"RKNN" else {}
            ports = [
                Port(each["url"], each["dtype"]["qnt_type"] or "float16", each["size"])
                for each in record["norm_tensor"]
            ]
            count = record["input_num"]
            facts = {"platform": ", ".join(record["target_platform"]), "version": record["version"]}
        except (struct.error, ValueError, LookupError, TypeError, OverflowError, OSError):
            raise files.not_a_model(self.path, "an RKNN model") from None
        return Description("rknn", ports[:count], ports[count:], facts)

    def run(self, inputs: Tensors) -> Tensors:
        raise Unsupported("A .rknn file runs only on a board: Rockchip's simulator cannot load one.")
