"""Each file in recipes/ is a task already: see pyproject.toml. Tasks of your own go here."""
