"""The `survey` command: one thin file for each subcommand."""
