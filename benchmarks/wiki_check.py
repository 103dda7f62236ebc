"""Does the time of `wiki check` grow in step with the vault?

Method: generated vaults of 500 and 5,000 pages, each of about 2 kB with full front matter, six links (two to
headings, one to a name that every folder has) and a raw source of its own. One page in a hundred has a broken
link, and the run stops unless exactly those are found. Reading, hashing and judging are timed in this process,
so that Python's start does not flatter the ratio; the best of three counts. The baseline is the least that a
checker could do: read the same files, and find `[[...]]` with one regular expression.
"""

import re
import tempfile
import time
from datetime import date
from pathlib import Path

from benchmarks.figures import Figure
from fleetmem.controller.transport.base import LocalTransport
from fleetmem.controller.wikis import read_vault
from fleetmem.wiki.check import check_vault
from fleetmem.wiki.record import RawRecord

TODAY = date(2026, 3, 1)
IN_STEP = 1.5  # the most that a page may cost in the large vault, relative to the small one
FOLDER_SIZE = 10
PROSE = "Some words about the matter, with `code` and **stress**, as an agent would write them. " * 5


def name_of(number):
    return f"domain{number // FOLDER_SIZE}/" + (f"page{number}" if number % FOLDER_SIZE else "overview")


def build(root, pages):
    files = {"wiki/_index/index.md": "\n".join(f"- [[{name_of(n)}]]" for n in range(pages))}
    for n in range(pages):
        a, b, c, d, e = (name_of((n + step) % pages) for step in (1, 7, 31, 101, 211))
        files[f"raw/source{n}.md"] = PROSE
        files[f"wiki/{name_of(n)}.md"] = (
            f"---\ntitle: Page {n}\ntype: concept\ndomain: domain{n // FOLDER_SIZE}\ntags: [a, b]\n"
            f"sources:\n  - raw/source{n}.md\ncreated: {TODAY}\nupdated: {TODAY}\nconfidence: high\n---\n"
            f"# Summary\n{PROSE}[[{a}]] [[{b}|shown]]\n\n## Details\n{PROSE}[[{c}#Details]]\n\n{PROSE}\n\n"
            f"- ![[{d}#Summary]]\n- [[{e}]]\n- [[overview]]\n\n{PROSE}{'' if n % 100 else '[[missing]]'}\n"
        )
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def best_of_three(work):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(pages):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "vault")
        build(root, pages)
        record = RawRecord(Path(scratch, "state"), str(root))

        def check():
            found = check_vault(read_vault(LocalTransport(), str(root)), record, TODAY).findings
            assert [finding.kind for finding in found] == ["broken_link"] * (pages // 100), found[:5]

        def scan():
            return [re.findall(r"\[\[.*?\]\]", file.read_text()) for file in root.rglob("*.md")]

        return best_of_three(check), best_of_three(scan)


def run(sizes=(500, 5000)):
    per_page = []
    for pages in sizes:
        seconds, baseline = measure(pages)
        per_page.append(seconds / pages)
        yield Figure(
            f"wiki check, {pages:,} pages", f"{seconds:.2f} s; a bare scan for links, {baseline:.2f} s"
        )
    growth = per_page[-1] / per_page[0]
    yield Figure("time per page, large over small", f"{growth:.2f}", f"at most {IN_STEP}", growth <= IN_STEP)
