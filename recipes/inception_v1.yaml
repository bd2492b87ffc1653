description: Inception v1 from the ONNX Model Zoo
default: false

source:
  # Not pinned: the first build prints the digest that it found. Add that as `sha256`.
  # If you have the file, or a Model Zoo archive with its test data, write `onnx: inception-v1-12.tar.gz`.
  onnx:
    url: hf://onnxmodelzoo/inception-v1-12/inception-v1-12.onnx

surgery:
  - repair
  - simplify

targets:
  onnx: {}
  openvino: {precision: fp16}
  myriad: {shaves: 4}
