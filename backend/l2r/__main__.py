"""The entry point of `python -m l2r`."""

from .cli.main import main

raise SystemExit(main())
