"""A recipe's build, from its plan to its published folder."""
