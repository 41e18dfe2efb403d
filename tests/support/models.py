"""The real model of most tests. The default one takes three times as long."""

SMALL = "google/flan-t5-small"
SMALL_DIRECT = ("--model", SMALL, "--contract", "direct")
