"""From an id as a person typed it to what was pushed under it."""

import re

from build_engines.store.backend import Backend, DeniedError
from build_engines.store.ids import split_id
from build_engines.store.records import Part, bundle_key, stored_bundle
from rag_generator.errors import BadInputError

_WHOLE_ID = re.compile(r"[0-9a-f]{64}(\+[0-9a-f]{64})?")
_START = re.compile(r"[0-9a-f]{1,64}(\+[0-9a-f]{1,64})?")
_IDS_LISTED = 5


def find(backend: Backend, typed: str) -> tuple[str, Part]:
    """The whole id, and its bundle. A bundle's id is also the start of each id that joins an index to it."""
    wanted = typed.strip().lower()
    if not _START.fullmatch(wanted):
        raise BadInputError(
            f"{wanted!r} is no id. Give what `push` printed, or the first few of its 64 hex digits."
        )
    is_whole = _WHOLE_ID.fullmatch(wanted)
    if is_whole and (stored := stored_bundle(backend, wanted)):
        return wanted, stored[0]
    try:
        ids = pushed_ids(backend)
    except DeniedError as error:  # the right to read does not include the right to list
        if is_whole:
            raise BadInputError(f"{backend.url} has no bundle {wanted}. Check the URL and the id.") from None
        raise DeniedError(f"{error} A whole id can be pulled without listing.") from None
    matching = [whole_id for whole_id in ids if _starts_so(whole_id, wanted)]
    if len(matching) > 1:
        raise BadInputError(
            f"{len(matching)} bundles in {backend.url} start with {wanted}, such as: "
            f"{', '.join(matching[:_IDS_LISTED])}. Give more digits, or BUNDLE+INDEX."
        )
    if matching and (stored := stored_bundle(backend, matching[0])):
        return matching[0], stored[0]
    if matching:
        advice = "Its push did not finish; push it again."
    elif ids:
        advice = f"Push it first, or choose from its {len(ids)}, such as: {', '.join(ids[:_IDS_LISTED])}."
    else:
        advice = "It holds none at all: check the URL, or push the bundle first."
    raise BadInputError(
        f"{backend.url} has no bundle {'' if is_whole else 'that starts with '}{wanted}. {advice}"
    )


def pushed_ids(backend: Backend) -> list[str]:
    """Those of unfinished pushes too, but not a bundle that was only ever pushed with an index."""
    names = [name for name in backend.folders() if _WHOLE_ID.fullmatch(name)]
    joined = {split_id(name)[0] for name in names if split_id(name)[1]}
    return [name for name in names if name not in joined or backend.has(bundle_key(name))]


def _starts_so(whole_id: str, wanted: str) -> bool:
    pairs = zip(split_id(whole_id), split_id(wanted), strict=True)
    return all((whole or "").startswith(start or "") for whole, start in pairs)
