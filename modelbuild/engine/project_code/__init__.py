"""Running a project's own Python, and finding what it depends on."""
