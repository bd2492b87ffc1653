# The peer of benchmarks/loop.py, which writes params.yaml. Nothing here verifies a result.
stages:
  export:
    cmd: ${python} export.py
    deps: [export.py, ssd300.py, backbone.safetensors]
    outs: [exported.onnx]
  simplify:
    cmd: ${python} -m onnxsim exported.onnx simplified.onnx
    deps: [exported.onnx]
    outs: [simplified.onnx]
  optimize:
    cmd: >-
      ${openvino} -m mo --framework onnx --input_model simplified.onnx --data_type FP16
      --reverse_input_channels --mean_values '[${mean}]' --scale_values '[${scale}]'
      --output_dir ir --model_name ssd
    deps: [simplified.onnx]
    outs: [ir]
  compile:
    cmd: ${openvino} compile.py ir/ssd.xml ssd.blob ${shaves}
    deps: [compile.py, ir]
    outs: [ssd.blob]
