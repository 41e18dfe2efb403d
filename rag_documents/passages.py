"""A part of a document, as the index returns it. Triton's small models import this, so it stays light."""

import json
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Passage:
    document: str  # a relative POSIX path
    title: str  # the document's title, then the headings above the passage, joined by " > "
    text: str  # Markdown
    heading: str  # the nearest one above, or ""
    unit: str  # "line", "page" or "paragraph"
    places: tuple[int, ...]  # for each line of `text`, its line, page or paragraph in the file

    def location_at(self, offset: int) -> str:
        """Where `text[offset]` is in the file, such as 'page 12, under "Returns"'."""
        place = self.places[self.text.count("\n", 0, max(offset, 0))]
        return f"{self.unit} {place}" + (f', under "{self.heading}"' if self.heading else "")

    def to_json(self) -> str:
        """One object with the fields, and the `location` of the passage's start."""
        fields = {name: getattr(self, name) for name in self.__slots__}
        return json.dumps(
            {**fields, "location": self.location_at(0)}, ensure_ascii=False, separators=(",", ":")
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        found = json.loads(text)
        found["places"] = tuple(found["places"])
        return cls(*(found[name] for name in cls.__slots__))
