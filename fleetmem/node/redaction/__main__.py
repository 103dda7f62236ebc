"""`python -m fleetmem.node.redaction CACHE`: finds secrets by Kingfisher's rules, and asks no server about them.

It is a process of its own, since the rules take more memory than the whole node. Each line in is a JSON list of
texts. Each line out lists, for each of them, the byte spans of its secrets.
"""

import json
import sys

from kingfisher_sdk import Rules, Scanner


def main(cache: str) -> None:
    scanner = Scanner(Rules(cache_dir=cache))
    for line in sys.stdin.buffer:
        spans = [
            [(found.location["start_offset"], found.location["end_offset"]) for found in scanner.scan(text)]
            for text in json.loads(line)
        ]
        print(json.dumps(spans), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
