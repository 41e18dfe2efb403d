"""Reads a server's pages and Prometheus metrics, with no HTTP library that would stay in memory."""

import contextlib
import http.client
from urllib.parse import urlsplit


def get(url: str, timeout: float | None) -> str:
    """The page. Raises OSError unless it comes with status 200."""
    address = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=timeout)) as connection:
        try:
            connection.request("GET", address.path)
            response = connection.getresponse()
            if response.status == http.client.OK:
                return response.read().decode(errors="replace")
        except http.client.HTTPException as error:
            raise OSError(f"{url} gave no whole reply") from error
    raise OSError(f"{url} answered with status {response.status}")


def scrape(url: str, metric: str) -> dict[str, float]:
    """A counter's or a gauge's value, by model. Empty with no reply."""
    from prometheus_client.parser import text_string_to_metric_families  # only a slow probe needs it

    try:
        families = text_string_to_metric_families(get(url, timeout=1))
    except OSError:
        return {}
    return {s.labels["model"]: s.value for f in families if f.name == metric for s in f.samples}
