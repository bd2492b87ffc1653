"""Runs a Myriad X blob on the CPU: a flat list of stages that read and write strided buffers.

`reader` parses the bytes, `memory` holds the buffers, `stages` computes, and `machine` runs them in turn.
"""
