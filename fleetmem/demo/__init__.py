"""The offline model gateway and the guided tour."""
