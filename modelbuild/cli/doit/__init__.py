"""The doit plugin. No other package imports doit."""
