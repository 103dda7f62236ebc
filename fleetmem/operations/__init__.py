"""One module for each thing that an operator does. None prints, and none imports click."""
