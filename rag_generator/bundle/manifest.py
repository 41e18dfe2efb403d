"""manifest.json: what a bundle holds, what it was made from, and the id that follows from it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_serializer

from rag_generator.engines.interface import ModelShape, RerankerShape
from rag_generator.errors import BundleError
from rag_generator.hashing import hash_json

FORMAT_VERSION = 2  # the newest that this release reads

MANIFEST = "manifest.json"
CONTRACT = "contract.toml"
TOKENIZER = "tokenizer.json"
GOLDEN = "golden.json"
GOLDEN_LOGITS = "golden_logits.bin"
CALIBRATION_CACHE = "calibration.cache"
TIMING_CACHE = "timing.cache"
T5, RERANKER = "t5", "reranker"  # the components. The T5's files lie at the top, and the other's in a folder.
RERANKER_TOKENIZER = f"{RERANKER}/{TOKENIZER}"
# These record how the engines were made and how they behaved. They cannot change an answer.
_OUTSIDE_THE_ID = (GOLDEN, GOLDEN_LOGITS, CALIBRATION_CACHE, TIMING_CACHE)
_REQUIRED = (CONTRACT, TOKENIZER, GOLDEN, GOLDEN_LOGITS)
_INSIDE_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)

REMEDY = "Fetch the bundle again with `rag-pipeline pull`, or write a new one with `rag-pipeline build`."

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Stored(BaseModel):
    """Unknown keys are ignored, so a release may add some without a new format version."""

    model_config = ConfigDict(frozen=True)


class WithReranker(Stored):
    """Has no `reranker` key where there is none, so that such a record is written as format 1 has it."""

    @model_serializer(mode="wrap")
    def _leave_out_none(self, serialize: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        return {
            key: value for key, value in serialize(self).items() if key != "reranker" or value is not None
        }


class ModelOrigin(Stored):
    model: str | None  # the hub name; None for a folder, since a bundle holds no path
    revision: str | None
    weight_files: dict[str, Sha256]
    weights_sha256: Sha256  # of the configuration and the tensors' values, however they were stored
    stop_token_ids: list[int] = []  # its other end tokens, which the build added to the contract's


class Calibration(Stored):
    questions: int
    data_sha256: Sha256
    statistics_sha256: Sha256


class Accuracy(Stored):
    """The answers' gate. F1, loss and limit are in points out of 100."""

    questions: int
    data_sha256: Sha256
    unlabelled: int  # questions with no answers, for which FP32's answer counts as right
    fp32_f1: float
    int8_f1: float
    same_answer: float  # a share, from 0 to 1
    loss: float  # of right answers; of F1 in a bundle from before 0.3.0
    standard_error: float
    max_loss: float


class TokenDivergence(Stored):
    """The T5's gate: Kullback-Leibler, of INT8's odds of the next token from FP32's, in nats."""

    prompts: int
    tokens: int
    mean: float
    limit: float


class EngineLimits(Stored):
    """The contract's limits that the engines were written for."""

    max_input_tokens: int
    max_output_tokens: int
    max_beam_width: int


class RerankerAccuracy(Stored):
    """The reranker's gate: INT8's scores against FP32's. Errors are in logits."""

    questions: int
    pairs: int
    same_best: float  # the share of questions whose best passage is the same, from 0 to 1
    spread: float  # the standard deviation of FP32's scores
    error: float  # root mean square
    max_error: float


class ScoreScale(Stored):
    """What brought a reranker's logits to the default one's scale. Its engine has both built in."""

    gain: float = 1.0
    shift: float = 0.0


class ComponentRecord(ModelOrigin):
    shape: ModelShape | RerankerShape
    recipe: dict[str, Any]
    statistics_sha256: Sha256 | None


class RerankerManifest(ComponentRecord):
    """It has the bundle's precision, and runs on the CPU whatever the target."""

    shape: RerankerShape
    accuracy: RerankerAccuracy | None
    scale: ScoreScale = ScoreScale()


class Manifest(WithReranker):
    format_version: int
    bundle_id: Sha256
    target: Annotated[str, StringConstraints(pattern=r"^(cpu|tensorrt)$")]
    precision: Annotated[str, StringConstraints(pattern=r"^(int8|fp32)$")]
    shape: ModelShape
    capacity: EngineLimits
    source: ModelOrigin
    recipe: dict[str, Any]
    calibration: Calibration | None
    accuracy: Accuracy | None
    divergence: TokenDivergence | None = None
    gated_sha256: Sha256 | None = None  # of all that the gates' results depend on
    engine_facts: dict[str, Any]  # whatever the target has to say of the engines that it wrote
    product_version: str
    libraries: dict[str, str]
    platform: dict[str, str]
    inputs_sha256: Sha256  # of all that the build was given; a build that finds its own has nothing to do
    files: dict[str, Sha256]
    reranker: RerankerManifest | None = None

    @property
    def components(self) -> dict[str, ComponentRecord]:
        """In one shape, by name. The stored form has the T5's keys at the top, as format 1 had them."""
        statistics = self.calibration.statistics_sha256 if self.calibration else None
        t5 = ComponentRecord(
            **dict(self.source), shape=self.shape, recipe=self.recipe, statistics_sha256=statistics
        )
        return {T5: t5} | ({RERANKER: self.reranker} if self.reranker else {})


def format_version(has_reranker: bool) -> int:
    """The oldest format that holds the bundle, so that earlier releases read all that they can serve."""
    return 2 if has_reranker else 1


def bundle_id_of(target: str, precision: str, shape: Mapping[str, int], files: Mapping[str, str]) -> str:
    covered = {name: digest for name, digest in files.items() if name not in _OUTSIDE_THE_ID}
    return hash_json({"target": target, "precision": precision, "shape": shape, "files": covered})


def seal(fields: dict[str, Any]) -> bytes:
    """The bytes of manifest.json: `fields`, with the bundle id and a checksum of the manifest itself."""
    fields = fields | {"bundle_id": _id_from(fields)}
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=2).encode() + b"\n"


def parse_manifest(data: bytes, origin: str) -> Manifest:
    """Check the form alone. `origin` names the file in errors."""
    try:
        version = json.loads(data)["format_version"]
        if version > FORMAT_VERSION:
            raise BundleError(
                f"{origin} has format_version {version}, newer than the {FORMAT_VERSION} that this release "
                "reads. Upgrade triton-rag-pipeline, or pull a bundle that this release built."
            )
        manifest = Manifest.model_validate_json(data)
    except ValidationError as error:
        raise BundleError(f"{origin} is damaged ({first_problem(error)}). {REMEDY}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BundleError(f"{origin} is damaged (it is not JSON with a format_version). {REMEDY}") from None
    for name in manifest.files:
        if name == MANIFEST or not _INSIDE_PATH.fullmatch(name):
            raise BundleError(
                f"{origin} names {name!r}, a path outside the bundle's own files. No build writes that, "
                "so do not trust where it came from; write a new bundle with `rag-pipeline build`."
            )
    for name in (*_REQUIRED, RERANKER_TOKENIZER) if manifest.reranker else _REQUIRED:
        if name not in manifest.files:
            raise BundleError(f"{origin} is damaged (it does not list {name}). {REMEDY}")
    return manifest


def check_seal(data: bytes, origin: str) -> None:
    """Refuse a manifest that `parse_manifest` accepts, but that was changed after `seal`."""
    fields = json.loads(data)
    if fields["bundle_id"] != (actual := _id_from(fields)):
        raise BundleError(
            f"{origin} gives the bundle id {fields['bundle_id']}, but what it lists makes {actual}: "
            f"an engine, the tokenizer or the contract was replaced. {REMEDY}"
        )
    if fields.get("checksum") != _checksum(fields):
        raise BundleError(f"{origin} was changed after the build: its checksum is off. {REMEDY}")


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))!r}: {problem['msg']}"


def _id_from(fields: dict[str, Any]) -> str:
    return bundle_id_of(fields["target"], fields["precision"], fields["shape"], fields["files"])


def _checksum(fields: dict[str, Any]) -> str:
    return hash_json({key: value for key, value in fields.items() if key != "checksum"})
