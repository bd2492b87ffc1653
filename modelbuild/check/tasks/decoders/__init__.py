"""The built-in decoders. Each file has `KINDS` and `decode(outputs, context, **args) -> Prediction`.

`outputs` are an artifact's for one image, with floats as float32. Their names, order and layout may
differ from one target to another, so a decoder goes by their shapes.
"""
