import onnx
import pytest

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Job
from modelbuild.graph import files
from modelbuild.targets.myriad import legalize


def test_a_graph_of_50000_nodes_is_refused_before_it_is_rewritten(tmp_path):
    body = " ".join(f"t{n + 1} = Tanh(t{n})" for n in range(50_000))
    text = f'<ir_version: 8, opset_import: ["": 13]> g (float[1,4] t0) => (float[1,4] t50000) {{ {body} }}'
    files.save(onnx.parser.parse_model(text), tmp_path)
    with pytest.raises(BuildError, match=r"50,000 nodes .* more than 30,000"):
        legalize.run(Job({}, {"model": tmp_path}, tmp_path, tmp_path))
