"""Giving a YOLO the outputs that a target needs. check/tasks/decoders/yolo.py describes the layouts."""
