"""Functions that the controller has run on a host, where only Python need be installed.

This package imports the standard library and itself, nothing else. The controller calls a function through
`NodeLink.remote`, so its arguments and its result must survive JSON: no tuple, set or path comes back.
"""
