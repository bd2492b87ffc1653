"""A checkpoint of Ultralytics YOLO."""
