"""The range of float16, in which a Myriad X computes."""

LARGEST = 65504.0
