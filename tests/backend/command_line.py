"""Running the `l2r` command in the test process."""

from l2r.cli.main import main


def run_cli(*arguments):
    """Return the exit code. The arguments may be paths or numbers."""
    return main([str(argument) for argument in arguments])
