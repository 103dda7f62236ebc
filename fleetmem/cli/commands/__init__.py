"""One module per command, named after it and listed under its job in `cli/main.py`.

Each has a click `command`, and a one-line docstring for --help.
"""
