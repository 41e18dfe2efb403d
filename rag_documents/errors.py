"""This package's errors. The commands turn them into their own."""


class DocumentError(ValueError):
    """A file that cannot be read. The message gives the cause and the remedy; the caller names the file."""


class BadIndexError(Exception):
    """An index that must not be searched. The message is complete."""
