"""Scrapes a server's Prometheus metrics."""

import httpx
from prometheus_client.parser import text_string_to_metric_families


def local_http(timeout: float | None) -> httpx.Client:
    """For plain HTTP to our own server: no proxy, and no time spent loading certificates."""
    return httpx.Client(trust_env=False, verify=False, timeout=timeout)


def scrape(http: httpx.Client, url: str, metric: str) -> dict[str, float]:
    """A counter's or a gauge's value, by model. Empty with no reply."""
    try:
        families = text_string_to_metric_families(http.get(url).text)
    except httpx.HTTPError:
        return {}
    return {s.labels["model"]: s.value for f in families if f.name == metric for s in f.samples}
