"""The runner's log. Hy-Memory quotes memories in its messages, so only their opening words are kept."""

import logging
import re
import traceback

from .activity import FaultSource, note_fault

log = logging.getLogger("runner")


def opening_words(message: str) -> str:
    """Hy-Memory puts what it quotes after a colon, an equals sign or a quotation mark."""
    return re.split(r"""[:='"{\n]""", message, maxsplit=1)[0].strip()[:120]


def describe(error: BaseException) -> str:
    """A store's error, up to the first value that it quotes."""
    words = re.split(r"""['"{\[\n]""", str(error), maxsplit=1)[0].strip()[:200]
    return f"{type(error).__name__}: {words}" if words else type(error).__name__


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.name != log.name:
            message = f"{opening_words(message)} ({record.filename}:{record.lineno})"
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)[-4:]
            message += f" [{type(error).__name__} in {' > '.join(f'{f.name}:{f.lineno}' for f in frames)}]"
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"


class _SwallowedErrors(logging.Handler):
    """Some failures leave no trace but a line in the log."""

    def emit(self, record: logging.LogRecord) -> None:
        words = opening_words(record.getMessage())
        grave = record.levelno >= logging.ERROR or words.startswith(("[graph] projection", "[delete] chain"))
        if grave and re.search("failed|raised", words):  # it also logs mere remarks as errors
            note_fault(FaultSource.SDK, f"Hy-Memory logged an error: {words}")


def start_logging(full_level: str | None) -> None:
    """With `full_level`, the user has asked for Hy-Memory's whole messages, memory text included."""
    level = logging.getLevelNamesMapping().get((full_level or "").upper(), logging.WARNING)
    handler = logging.StreamHandler()
    handler.setLevel(level)
    whole = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(whole if full_level else _Discreet())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    sdk = logging.getLogger("hy_memory")
    sdk.setLevel(min(level, logging.WARNING))
    sdk.addHandler(_SwallowedErrors(logging.WARNING))
