"""Rewriting a graph into one that the OpenVINO 2021.4 tools convert rightly, and compile."""
