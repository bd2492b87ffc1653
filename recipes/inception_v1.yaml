description: Inception v1 from the ONNX Model Zoo, verified by the archive's own test data
default: false

source:
  # Not pinned: the first build prints the digest that it found. Add that as `sha256`.
  onnx:
    url: https://s3.amazonaws.com/download.onnx/models/opset_9/inception_v1.tar.gz

surgery:
  - repair
  - simplify

targets:
  onnx: {}
  openvino: {precision: fp16}
  myriad: {shaves: 4}
