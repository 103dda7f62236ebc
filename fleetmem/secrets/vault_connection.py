"""Requests to Vault, with every way of getting no answer turned into one error."""

import os
import re
import ssl
import time
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import hvac
import requests
from hvac import exceptions
from requests.adapters import HTTPAdapter, Retry

from fleetmem.secrets import vault_access
from fleetmem.secrets.reference import UnreadableError, VaultUnavailableError
from fleetmem.secrets.trust import trust_system_authorities
from fleetmem.secrets.vault_access import VaultAccess

REFUSALS = (exceptions.Forbidden, exceptions.Unauthorized, exceptions.InvalidPath, exceptions.InvalidRequest)
_DEFAULT_TIMEOUT_SECONDS = 10.0
_SLOW_FAILURE_SECONDS = 1.0
_HOLD_OFF_SECONDS = 20.0
# A standby that has not yet heard of a new token says 412. Not 503: a sealed Vault stays sealed.
_RETRIES = Retry(
    total=3,
    connect=0,
    read=False,
    other=0,
    status_forcelist=(412, 429, 500, 502, 504),
    allowed_methods=None,
    backoff_factor=0.25,
    raise_on_status=False,
    respect_retry_after_header=False,
)


class _OwnAuthority(HTTPAdapter):
    """Trusts the CA that was named for Vault, and not the system's besides."""

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(
            proxy, **options, ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )


class VaultConnection:
    def __init__(self, access: VaultAccess) -> None:
        self.address = _address(access)
        self._timeout = _timeout()
        certificate, key = vault_access.value("CLIENT_CERT"), vault_access.value("CLIENT_KEY")
        self._adapter = hvac.adapters.JSONAdapter(
            base_uri=self.address,
            namespace=access.namespace or vault_access.value("NAMESPACE") or None,
            verify=(trust := _trust(access)),
            cert=(certificate, key) if certificate and key else None,
            timeout=self._timeout,
            proxies=_proxies(self.address),
        )
        trust_system_authorities()
        adapter = _OwnAuthority if isinstance(trust, str) else HTTPAdapter
        for scheme in ("http://", "https://"):
            self._adapter.session.mount(scheme, adapter(max_retries=_RETRIES))
        self._adapter.session.hooks["response"].append(_refuse_downgrade)
        self._outage = ""
        self._held_off_until = 0.0

    def request(self, method: str, path: str, token: str | None, body: Any = None) -> dict[str, Any]:
        """Raises one of REFUSALS when Vault says no."""
        started = time.monotonic()
        if started < self._held_off_until:
            raise VaultUnavailableError(self._outage)
        self._adapter.token = token
        try:
            reply = self._adapter.request(method, f"/v1/{quote(path)}", json=body)
        except (exceptions.VaultError, OSError) as error:  # requests' errors are OSErrors
            if isinstance(error, REFUSALS) and not _speaks_tls(error):
                raise
            self._outage = f"Vault at {self.address} {self._explain(error)}"
            # Other hosts must not each wait out the same time-out. A quick failure is cheap to repeat.
            if time.monotonic() - started >= min(_SLOW_FAILURE_SECONDS, self._timeout):
                self._held_off_until = time.monotonic() + _HOLD_OFF_SECONDS
            raise VaultUnavailableError(self._outage) from None
        if not isinstance(reply, dict):
            raise VaultUnavailableError(f"{self.address} does not answer as Vault does. Check the address.")
        return reply

    def _explain(self, error: Exception) -> str:
        # The errors' own words are left out: requests quotes headers in some, and the token is one.
        if isinstance(error, exceptions.VaultDown):
            return "is sealed or out of service. Unseal it, or see `vault status`."
        if isinstance(error, exceptions.RateLimitExceeded):
            return "limits the rate of requests. Raise its quota for this client."
        if isinstance(error, requests.exceptions.SSLError):
            return (
                "failed the TLS check. Give its CA as vault.ca_file or VAULT_CACERT, and check the address."
            )
        if isinstance(error, requests.Timeout):
            return f"did not answer in {self._timeout:g} s. Check the address and the network."
        if isinstance(error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError):
            return "cannot be reached. Check that it is running, and the address: http:// or https://."
        if _speaks_tls(error):
            return "expects TLS. Start the address with https://."
        return f"could not be asked ({type(error).__name__}). Check the address, and see Vault's log."


def _refuse_downgrade(response: requests.Response, **_: Any) -> None:
    """A standby redirects to the leader, and requests would take the token wherever that is."""
    target = urljoin(response.url, response.headers["Location"]) if response.is_redirect else response.url
    if response.url.startswith("https:") and urlsplit(target).scheme != "https":
        raise VaultUnavailableError(
            f"Vault at {urlsplit(response.url).netloc} redirects to an address without TLS, where the token "
            "is not sent. Start the leader's api_addr with https://."
        )


def _proxies(address: str) -> dict[str, str] | None:
    """Vault's own client never asks a proxy for this machine. requests would, and show it the token."""
    local = re.match(r"https?://(localhost|127(?:\.\d+){3}|\[::1\])(?:[:/]|$)", address)
    return {"no_proxy": local[1].strip("[]")} if local else None


def _speaks_tls(error: Exception) -> bool:
    return "HTTP request to an HTTPS server" in str(error)


def _address(access: VaultAccess) -> str:
    address = access.address or vault_access.value("ADDR")
    if not address:
        raise UnreadableError("Vault has no address. Set vault.address in the inventory, or VAULT_ADDR.")
    if not re.fullmatch(r"https?://[^@?#\s]+", address):
        raise UnreadableError(
            f"{vault_access.name_in_use('ADDR')} is not a plain URL. Write it like https://vault.example:8200."
        )
    return address.rstrip("/")


def _trust(access: VaultAccess) -> str | bool:
    if access.ca_file is None and vault_access.value("SKIP_VERIFY").lower() in ("1", "t", "true"):
        return False
    authority = access.ca_file or vault_access.value("CACERT") or vault_access.value("CAPATH")
    if not authority:
        return True
    if not os.access(authority, os.R_OK):
        raise UnreadableError(f"Vault's CA, {authority}, cannot be read. Correct the path.")
    return str(authority)


def _timeout() -> float:
    given = vault_access.value("CLIENT_TIMEOUT")
    if not given:
        return _DEFAULT_TIMEOUT_SECONDS
    match = re.fullmatch(r"([1-9][0-9]{0,5})(ms|s|m|)", given)
    if not match:
        raise UnreadableError(
            f"{vault_access.name_in_use('CLIENT_TIMEOUT')} is not a length of time. Write it like 10s."
        )
    return int(match[1]) * {"ms": 0.001, "m": 60.0}.get(match[2], 1.0)
