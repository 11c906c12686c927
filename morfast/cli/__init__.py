"""The command line: one module for each command, which parses its arguments, calls the library and prints.

A command's docstring and the `help` of its options are its `--help` text. Each command imports its implementation when
it runs, because importing that of every command would add several seconds to `--help` and `status`.
"""
