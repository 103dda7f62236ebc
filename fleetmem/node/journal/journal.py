"""The parts of the journal, over one file."""

from pathlib import Path

from fleetmem.node.journal.database import Database
from fleetmem.node.journal.history import History
from fleetmem.node.journal.imports import Imports
from fleetmem.node.journal.queue import SIZE_LIMIT, Queue
from fleetmem.node.journal.replay import Timeline
from fleetmem.node.journal.review import Review


class Journal:
    def __init__(self, path: Path, size_limit: int = SIZE_LIMIT) -> None:
        self.database = Database(path)
        self.queue = Queue(self.database, size_limit)
        self.imports = Imports(self.database)
        self.review = Review(self.database)
        self.timeline = Timeline(self.database)
        self.history = History(self.database)
