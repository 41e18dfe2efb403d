"""The contract: every setting that can change an answer. presets/direct.toml explains each key."""

import dataclasses
import json
import tomllib
from importlib import resources
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

import extractor
from rag_generator.bundle.frozen import Sections, contract_keys, frozen_values
from rag_generator.errors import BadInputError
from rag_generator.suggestions import closest

PRESETS = ("direct", "reasoned", "grounded")
# Of the confidence, in the order of its weights. Stored bundles rest on this order and on their meanings.
# A bundle with fewer weights weighs the first few.
FEATURES = (
    "bias",
    "relevance",
    "refusal_odds",
    "log_probability",
    "support",
    "odds",
    "is_row",
    "misses_point",
)
FIRST_FEATURES = 5
WEIGHT_KEYS = {"phrase": "weights"} | {name: f"{name}_weights" for name in ("yes_no", "list", "passage")}
MAX_BATCH_SIZE = 1024  # as the committed config.pbtxt files say

Positive = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)


class PromptSection(_Section):
    template: str
    passage_separator: str
    tidy_question: bool
    mend_typos: bool
    yes_no_template: str

    @field_validator("template", "yes_no_template")
    @classmethod
    def _has_both_places(cls, template: str, key: ValidationInfo) -> str:
        for place in ("{context}", "{question}") if template or key.field_name == "template" else ():
            if template.count(place) != 1:
                raise ValueError(f"it holds {place} {template.count(place)} times; write it exactly once")
        return template


class ReadingSection(_Section):
    order: Literal["ranked", "given"]
    structure: Literal["plain", "markdown"]
    reranker: str
    selection: Literal["once", "staged"]
    max_windows: Annotated[int, Field(ge=1, le=256)]


class GenerationSection(_Section):
    max_tokens: Positive
    beam_width: Positive
    temperature: Annotated[float, Field(ge=0)]
    top_k: Annotated[int, Field(ge=0)]
    top_p: Annotated[float, Field(gt=0, le=1)]
    answer_types: bool


class FallbackSection(_Section):
    beam_width: Positive


class AcceptanceSection(_Section):
    min_score: Annotated[float, Field(le=0)]
    max_unreadable_share: Share
    min_confidence: Share
    require_support: bool


class ConfidenceSection(_Section):
    refusal: str
    bars_capital: bool
    yes_no_refusal: str
    fit: Literal["off", "auto", "eval"]
    keep_right: Share
    weights: list[float]  # of a phrase, and of any type that has none of its own
    yes_no_weights: list[float]
    list_weights: list[float]
    passage_weights: list[float]
    fitted_for: str

    @property
    def weights_by_type(self) -> dict[str, list[float]]:
        return {name: weights for name, key in WEIGHT_KEYS.items() if (weights := getattr(self, key))}

    @field_validator(*WEIGHT_KEYS.values())
    @classmethod
    def _has_one_for_each_feature(cls, weights: list[float]) -> list[float]:
        if weights and not FIRST_FEATURES <= len(weights) <= len(FEATURES):
            raise ValueError(f"it takes {len(FEATURES)} numbers; leave it out, and set fit to 'auto'")
        return weights


class Limits(_Section):
    max_input_tokens: Annotated[int, Field(ge=16, le=8192)]
    max_output_tokens: Annotated[int, Field(ge=1, le=4096)]
    max_beam_width: Annotated[int, Field(ge=1, le=64)]
    max_text_bytes: Positive
    max_request_bytes: Positive
    max_passages: Positive
    max_rows: Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)]
    max_stops: Annotated[int, Field(ge=1, le=1000)]
    max_stop_bytes: Positive
    max_logit_steps: Positive


class BundleContract(_Section):
    prompt: PromptSection
    reading: ReadingSection
    generation: GenerationSection
    fallback: FallbackSection
    acceptance: AcceptanceSection
    confidence: ConfidenceSection
    extraction: Any  # an extractor.Contract, which checks its own fields
    limits: Limits

    @model_validator(mode="after")
    def _is_within_its_own_limits(self) -> Self:
        for key, value, limit in (
            ("generation.max_tokens", self.generation.max_tokens, "max_output_tokens"),
            ("generation.beam_width", self.generation.beam_width, "max_beam_width"),
            ("fallback.beam_width", self.fallback.beam_width, "max_beam_width"),
        ):
            if value > (most := getattr(self.limits, limit)):
                raise ValueError(f"{key} is {value}, above limits.{limit} = {most}; change one of the two")
        if self.generation.temperature > 0 and self.generation.beam_width > 1:
            raise ValueError("sampling excludes beams; set generation.temperature = 0 or beam_width = 1")
        return self

    def all_keys(self) -> Sections:
        """As plain JSON values."""
        sections = {name: getattr(self, name) for name in type(self).model_fields}
        return {
            name: section.model_dump() if isinstance(section, _Section) else _extraction_fields(section)
            for name, section in sections.items()
        }

    def to_dict(self) -> Sections:
        """The keys that a bundle stores: all but added ones at their frozen value."""
        stored: Sections = {}
        for name, keys in self.all_keys().items():
            added = frozen_values("added").get(name, {})
            if kept := {key: value for key, value in keys.items() if value != added.get(key)}:
                stored[name] = kept
        return stored

    def to_toml(self) -> str:
        """As a bundle stores it. The bundle id covers these bytes, so no library may restyle them."""
        return "\n".join(
            f"[{name}]\n" + "".join(f"{key} = {_toml_value(value)}\n" for key, value in section.items())
            for name, section in self.to_dict().items()
        )


def preset_text(name: str) -> str:
    if name not in PRESETS:
        raise BadInputError(f"There is no preset {name!r}; choose {', '.join(PRESETS)}, or name a file.")
    return (resources.files("rag_generator.bundle") / "presets" / f"{name}.toml").read_text(encoding="utf-8")


def load_preset(name: str) -> BundleContract:
    return parse_contract(preset_text(name), origin=name)


def parse_contract(text: str, origin: str = "contract") -> BundleContract:
    """Read TOML text over `direct`'s values. `origin` names the text in errors."""
    defaults = tomllib.loads(preset_text("direct"))
    defaults["extraction"] = _extraction_fields(extractor.Contract()) | defaults["extraction"]
    return _parse(text, defaults, origin)


def parse_stored_contract(text: str, origin: str) -> BundleContract:
    """A bundle's own contract.toml, whose meaning no later preset can change."""
    return _parse(text, contract_keys(), origin)


def _parse(text: str, sections: Sections, origin: str) -> BundleContract:
    try:
        given = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{origin} is not valid TOML: {error}. Correct that line.") from None
    _refuse_unknown_keys(given, sections, origin)
    merged: dict[str, Any] = {name: keys | given.get(name, {}) for name, keys in sections.items()}
    try:
        merged["extraction"] = extractor.Contract(**merged["extraction"])
    except (TypeError, ValueError, extractor.RAGExtractorError) as error:
        raise BadInputError(f"{origin}: [extraction]: {error}") from None
    try:
        return BundleContract.model_validate(merged)
    except ValidationError as error:
        raise BadInputError(f"{origin}: " + "; ".join(map(_explain, error.errors())) + ".") from None


def _refuse_unknown_keys(given: dict[str, Any], known: Sections, origin: str) -> None:
    homes = [(key, section) for section, keys in known.items() for key in keys]

    def remedy(key: str, section: str | None) -> str:
        for places in ([home for home in homes if home[1] == section], homes):
            if close := closest(key, (name for name, _ in places)):
                return f"Did you mean {close} under [{dict(places[::-1])[close]}]?"
        return f"Choose from: {', '.join(known[section] if section else known)}."

    for section, keys in given.items():
        if not isinstance(keys, dict):
            raise BadInputError(f"{origin}: {section} stands outside any section. {remedy(section, None)}")
        if section not in known:
            close = closest(section, known, 0.6)
            hint = f"Did you mean [{close}]?" if close else f"Choose from: {', '.join(known)}."
            raise BadInputError(f"{origin}: there is no section [{section}]. {hint}")
        for key in keys:
            if key not in known[section]:
                raise BadInputError(f"{origin}: [{section}] has no key {key}. {remedy(key, section)}")


def _explain(error: Any) -> str:
    reason = str(error["msg"]).removeprefix("Value error, ").replace("Input should", "it should")
    return f"{'.'.join(error['loc'])} is {error['input']!r}, but {reason}" if error["loc"] else reason


def _extraction_fields(contract: extractor.Contract) -> dict[str, Any]:
    fields = {f.name: getattr(contract, f.name) for f in dataclasses.fields(contract) if f.init}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}


def _toml_value(value: Any) -> str:
    # JSON's scalars and lists are TOML's too, but for a raw DEL, which TOML forbids.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
