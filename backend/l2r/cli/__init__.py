"""The `l2r` command: argument parsing, and one module per command."""
