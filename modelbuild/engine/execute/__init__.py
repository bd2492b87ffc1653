"""Running steps: in worker processes, or on a cluster."""
