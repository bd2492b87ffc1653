"""Scoring the reference and each artifact on a dataset."""
