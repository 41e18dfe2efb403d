"""The id of what is served: a bundle's id, or `BUNDLE+INDEX` where an index lies beside it."""


def join_ids(bundle_id: str, index_id: str | None) -> str:
    return f"{bundle_id}+{index_id}" if index_id else bundle_id


def split_id(text: str) -> tuple[str, str | None]:
    """As a person typed it, so either part may be only a start."""
    bundle_id, plus, index_id = text.strip().lower().partition("+")
    return bundle_id, index_id if plus else None
