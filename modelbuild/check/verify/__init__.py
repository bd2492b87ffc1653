"""Running models and comparing their results."""
