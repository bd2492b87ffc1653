"""Runs steps and keeps their results. It knows no model format."""
