"""Tools that cannot share our environment: each is pinned, installed on first use and run as a script."""
