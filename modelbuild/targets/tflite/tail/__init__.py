"""The end of a model whose sizes depend on the data, such as a detector's post-processing.

onnx2tf guesses such sizes, and its file is right for some numbers of detections only. So it is given the
nodes before them, and the rest is appended to its file one operator at a time.
"""
