"""A small JSON file in the controller's state folder. Its model's `format` refuses a newer one."""

from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host import durable
from fleetmem.protocol.wire import Wire

ContentT = TypeVar("ContentT", bound=Wire)


class StateFile(Generic[ContentT]):
    def __init__(self, path: Path, model: type[ContentT]) -> None:
        self._path, self._model = path, model

    def read(self) -> ContentT:
        """The model's defaults, until it is first written."""
        try:
            return self._model.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return self._model()
        except OSError as error:
            raise FleetmemError(f"cannot read {self._path}: {error.strerror}.") from error
        except ValidationError as error:
            raise BadInputError(
                f"{self._path} is damaged, or from a newer fleetmem. Move it away."
            ) from error

    def write(self, content: ContentT) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            durable.write_file(self._path, content.model_dump_json(indent=2))
        except OSError as error:
            raise FleetmemError(f"cannot write {self._path}: {error.strerror}.") from error
