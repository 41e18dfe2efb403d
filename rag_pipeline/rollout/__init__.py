"""`check` and `compare`: what live servers must show before traffic moves."""
