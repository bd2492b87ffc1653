"""A build: for each step, look it up or run it; then publish."""
