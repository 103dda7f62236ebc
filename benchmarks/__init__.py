"""Speed and memory, each beside a baseline from the same run. `python -m benchmarks [NAME...]`"""
