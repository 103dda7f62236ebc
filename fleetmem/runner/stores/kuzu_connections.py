"""A Kuzu connection keeps every statement with parameters that it has ever run, so none is used for long."""

import functools
import threading
from typing import Any
from weakref import WeakKeyDictionary

import kuzu

_STATEMENTS = 200


@functools.cache
def renew_connections() -> None:
    """From here on a connection runs its statements on a stand-in. A result keeps its stand-in alive."""
    connection_class: Any = kuzu.Connection
    execute, close = connection_class.execute, connection_class.close
    lock, stand_ins = threading.Lock(), WeakKeyDictionary[Any, tuple[Any, int]]()

    def execute_on_stand_in(connection: Any, *statement: Any) -> Any:
        with lock:
            stand_in, left = stand_ins.get(connection, (None, 0))
            if not left:
                connection.init_connection()  # it raises once the connection is closed
                stand_in, left = connection_class(connection.database), _STATEMENTS
            stand_ins[connection] = stand_in, left - 1
        return execute(stand_in, *statement)

    def close_with_stand_in(connection: Any) -> None:
        with lock:
            stand_ins.pop(connection, None)
        close(connection)

    connection_class.execute, connection_class.close = execute_on_stand_in, close_with_stand_in
