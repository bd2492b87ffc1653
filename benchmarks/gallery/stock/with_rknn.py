"""RKNN-Toolkit2, in FP16 for the RK3588. Its simulator runs what it built."""

import signal

from rknn.api import RKNN


def load(request):
    signal.alarm(900)
    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    if toolkit.load_onnx(request["model"]) or toolkit.build(do_quantization=False):
        raise RuntimeError("it cannot build the model")
    if toolkit.export_rknn("model.rknn") or toolkit.init_runtime():
        raise RuntimeError("it cannot write or simulate the model")

    def run(inputs):
        outputs = toolkit.inference(list(inputs.values()), data_format=["nchw"] * len(inputs))
        return dict(zip(request["outputs"], outputs, strict=True))

    return run
