"""The `modelbuild` command: one file for each subcommand."""
