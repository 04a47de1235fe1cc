"""One module per command, with `add_parser(create_parser)` and `run_command(arguments)`.

All of them are imported to build the parser, so they import the library inside `run_command`: `l2r --help` must load
neither NumPy nor PyTorch. A command that needs the `train` extra names a module in the default `optional_module`.
"""
