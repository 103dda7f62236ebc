"""One module per command, named after it. Each has a click `command`, and a one-line docstring for --help."""
