"""Bundles and indexes in a folder or a bucket: push, pull and list."""
