"""One HTTP request to a URL that may be a secret."""

from fleetmem.alerts.notifiers import UndeliveredError
from fleetmem.secrets.trust import trust_system_authorities

_TIMEOUT = 5.0


def request(method: str, url: str, payload: object = None) -> None:
    import requests

    trust_system_authorities()
    try:
        with requests.request(method, url, json=payload, timeout=_TIMEOUT, stream=True) as reply:
            status = reply.status_code
    except (requests.RequestException, ValueError) as error:
        raise UndeliveredError(f"no answer ({type(error).__name__})") from None  # its text holds the URL
    if status >= 300:
        raise UndeliveredError(f"it answered {status}")
