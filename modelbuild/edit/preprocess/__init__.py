"""Preprocessing, as graph nodes and as the plain NumPy that checks them."""
