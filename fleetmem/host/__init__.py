"""Errands: functions that the controller has run on a host, where only Python need be installed.

This package imports the standard library and itself, nothing else. An errand is named
`module.function`, takes JSON values by keyword, and returns one.
"""
