"""Which certificate authorities the controller's own requests trust."""


def trust_system_authorities() -> None:
    """Have `requests`, and so Apprise and hvac, also trust the system's store, SSL_CERT_FILE and SSL_CERT_DIR.

    Only urllib3 is changed. `truststore.inject_into_ssl` would also widen every context that names its own CA.
    """
    import truststore
    from urllib3.util import ssl_

    vars(ssl_)["SSLContext"] = truststore.SSLContext
