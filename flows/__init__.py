"""Prefect flows and deployments. Importing this package sets the environment variables that Prefect reads on import."""

import os
from urllib.request import getproxies

_PREFECT_DEFAULTS = {
    # Prefect reports usage unless these are set.
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # The default of 20 s is less than a first start takes on a small machine.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
}


def _set_prefect_defaults() -> None:
    for name, value in _PREFECT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def _exempt_loopback_from_proxies() -> None:
    """Otherwise Prefect's client would send its requests to the local server, and their password, through a proxy."""
    proxies = getproxies()
    exempt_hosts = proxies.get("no")
    if not proxies or exempt_hosts == "*":
        return
    proxies["no"] = f"{exempt_hosts},127.0.0.1" if exempt_hosts else "127.0.0.1"
    # All proxies are exported, because any one in the environment hides those in the system's settings.
    os.environ.update({f"{scheme}_proxy": address for scheme, address in proxies.items()})


_set_prefect_defaults()
_exempt_loopback_from_proxies()
