"""The exporters' faults that `repair` mends."""
