"""Reads and checks all that a build is given, before it writes anything. The user's files come first."""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import tokenizers

import extractor
from build_engines.calibration import cache as calibration_cache
from build_engines.calibration.bert import sample_pairs
from build_engines.calibration.cache import CalibrationCache, CalibrationData
from build_engines.checkpoint.bert import (
    FROM_A_FOLDER,
    RerankerCheckpoint,
    find_reranker,
    read_reranker_checkpoint,
    with_reranker,
)
from build_engines.checkpoint.generation_config import with_stop_tokens
from build_engines.checkpoint.source import DEFAULT_MODEL, find_model
from build_engines.checkpoint.t5 import Checkpoint, read_checkpoint
from build_engines.checkpoint.t5_tokenizer import check_spelling
from build_engines.checkpoint.weight_files import download_note
from build_engines.recording.confidence_fit import shipped_fits
from build_engines.reporter import Reporter
from build_engines.target import Target
from rag_evaluation import question_sets
from rag_evaluation.files.columns import Columns
from rag_evaluation.files.text import read_toml_text
from rag_evaluation.questions import Question, ReadOptions, read_questions
from rag_generator.bundle.contract import PRESETS, BundleContract, load_preset, parse_contract
from rag_generator.bundle.manifest import RERANKER, T5, format_version
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.engines.interface import Pair
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_bytes, hash_file, hash_json
from rag_generator.reading.prompt import PromptBuilder

PRECISIONS = ("int8", "fp32")


@dataclass(frozen=True, slots=True)
class BuildOptions:
    """The options of `rag-pipeline build`, which docs/building.md explains."""

    out: Path
    model: str = DEFAULT_MODEL
    revision: str | None = None
    precision: str = "int8"
    contract: str = "grounded"
    calibration: Path | None = None
    calibration_cache: Path | None = None
    timing_cache: Path | None = None
    evaluation: Path | None = None
    max_loss: float | None = None
    force: bool = False
    read_options: ReadOptions = field(default_factory=ReadOptions)  # of both question files


@dataclass(frozen=True, slots=True)
class Int8Inputs:
    data: CalibrationData
    prompts: list[list[int]]  # to calibrate on; none when there is a cache
    cache: CalibrationCache | None
    evaluation: list[Question]  # apart from the calibration questions


@dataclass(frozen=True, slots=True)
class RerankerInputs:
    checkpoint: RerankerCheckpoint
    calibration: list[list[Pair]]  # of each question; none for FP32, or when the cache holds the statistics
    evaluation: list[list[Pair]]  # none for FP32


@dataclass(frozen=True, slots=True)
class BuildInputs:
    options: BuildOptions
    checkpoint: Checkpoint
    tokenizer: Tokenizer
    contract: BundleContract
    recipe: dict[str, Any]
    weight_files: dict[str, dict[str, str]]  # each component's, with their SHA-256
    int8: Int8Inputs | None
    reranker: RerankerInputs | None
    labelled: list[Question]  # that a confidence could be fitted on
    sha256: str  # of contents and never of paths, so that only a real change rebuilds


def load_contract(name: str) -> BundleContract:
    """A preset's name means the preset, whatever files lie in the working folder."""
    if name in PRESETS:
        return load_preset(name)
    if name != "-" and not os.path.lexists(name):
        raise BadInputError(f"The contract {name} is neither a file nor a preset ({', '.join(PRESETS)}).")
    return parse_contract(read_toml_text(name), origin=name)


def read_inputs(options: BuildOptions, target: Target, reporter: Reporter) -> BuildInputs:
    contract = load_contract(options.contract)
    _check_options(options, fits=contract.confidence.fit != "off")
    target.preflight(options.precision, options.timing_cache)
    recipe = target.recipe(options.precision)
    given = _read_int8_files(options, recipe, reporter) if options.precision == "int8" else None
    timing_cache = _timing_cache_sha256(options.timing_cache)

    checkpoint, cross_encoder = _open_checkpoints(options, contract, reporter)
    reranker = _reranker_inputs(cross_encoder, given, options) if cross_encoder else None
    if cross_encoder and cross_encoder.source.name is None:
        contract = with_reranker(contract, FROM_A_FOLDER)
    contract = with_stop_tokens(contract, checkpoint.generation.stop_token_ids)
    for warning in checkpoint.generation.warnings(contract):
        reporter.note(warning)
    tokenizer = _open_tokenizer(checkpoint, contract, options.model, reporter)
    builder = PromptBuilder(tokenizer, contract)
    int8 = _int8_inputs(*given, builder, contract, options) if given else None
    labelled = _labelled(int8, builder, options) if contract.confidence.fit != "off" else []
    weight_files = {
        name: {path.name: hash_file(path) for path in found.weight_files}
        for name, found in ((T5, checkpoint), (RERANKER, cross_encoder))
        if found
    }
    everything: dict[str, Any] = {
        "format_version": format_version(reranker is not None),
        "source": [
            checkpoint.source.name,
            checkpoint.source.revision,
            asdict(checkpoint.config),
            weight_files[T5],
        ],
        "tokenizer": hash_bytes(checkpoint.tokenizer_json.encode()),
        "contract": contract.to_toml(),
        "engines": [target.name, options.precision, recipe, timing_cache],
        "calibration": int8 and int8.data.model_dump(),
        "gate": int8 and [question_sets.digest(int8.evaluation, with_answers=True), options.max_loss],
    }
    if reranker:
        everything["reranker"] = [*reranker.checkpoint.identity(), weight_files[RERANKER]]
    if contract.confidence.fit != "off":
        fits = {key: asdict(fit) for key, fit in shipped_fits().items()}
        everything["confidence"] = [fits, question_sets.digest(labelled, with_answers=True)]
    sha256 = hash_json(everything)
    return BuildInputs(
        options, checkpoint, tokenizer, contract, recipe, weight_files, int8, reranker, labelled, sha256
    )


def _open_checkpoints(
    options: BuildOptions, contract: BundleContract, reporter: Reporter
) -> tuple[Checkpoint, RerankerCheckpoint | None]:
    named = contract.reading.reranker
    sources = [find_model(options.model, options.revision), *([find_reranker(named)] if named else [])]
    if note := download_note(sources):
        reporter.note(note)
    reranker = read_reranker_checkpoint(sources[1], named) if named else None  # the smaller, so the first
    checkpoint = read_checkpoint(sources[0], options.model)
    for source in sources:
        if source.unchecked:
            reporter.note(
                f"Warning: the hub could not be asked whether {source.name} has "
                f"{', '.join(source.unchecked)}, so this build goes by its cached files alone. "
                "If the model has more, a build with the network may give another id."
            )
    return checkpoint, reranker


def _labelled(int8: Int8Inputs | None, builder: PromptBuilder, options: BuildOptions) -> list[Question]:
    if (path := options.evaluation) is None:
        own = question_sets.default_questions("evaluation")  # too easy to give wrong answers by themselves
        return list(
            question_sets.askable([*own, *question_sets.without_answers(own)], builder, None, "--eval")
        )
    questions = (
        int8.evaluation
        if int8
        else question_sets.askable(read_questions(path, options.read_options), builder, path, "--eval")
    )
    return [question for question in questions if question.answers is not None and question.context]


def _reranker_inputs(
    checkpoint: RerankerCheckpoint,
    given: tuple[list[Question] | CalibrationCache, list[Question]] | None,
    options: BuildOptions,
) -> RerankerInputs:
    if given is None:
        return RerankerInputs(checkpoint, [], [])
    source, evaluation = given
    if isinstance(source, CalibrationCache):
        source = [] if RERANKER in source.components else _calibration_questions(options)
    calibration = sample_pairs(source, checkpoint.tokenizer, "--calibration") if source else []
    return RerankerInputs(checkpoint, calibration, sample_pairs(evaluation, checkpoint.tokenizer, "--eval"))


def _check_options(options: BuildOptions, fits: bool) -> None:
    if options.precision not in PRECISIONS:
        raise BadInputError(f"There is no precision {options.precision!r}; choose {' or '.join(PRECISIONS)}.")
    if options.max_loss is not None and not 0 <= options.max_loss <= 100:
        raise BadInputError(f"--max-loss is {options.max_loss}; give points from 0 to 100.")
    if options.read_options != ReadOptions() and not (options.calibration or options.evaluation):
        raise BadInputError(
            "--column and --encoding say how to read question files. Give --calibration or --eval, "
            "or leave them out."
        )
    for flag, value in (
        ("--calibration", options.calibration),
        ("--calibration-cache", options.calibration_cache),
        ("--eval", None if fits else options.evaluation),
        ("--max-loss", options.max_loss),
    ):
        if value is not None and options.precision != "int8":
            raise BadInputError(
                f"An FP32 build is neither calibrated nor gated. Leave out {flag}, or use --precision int8."
            )


def _timing_cache_sha256(path: Path | None) -> str | None:
    try:
        return None if path is None else hash_file(path)
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _calibration_questions(options: BuildOptions) -> list[Question]:
    """Calibration uses no labels, so its file may lack a column that --column names for those of --eval."""
    chosen = options.read_options.columns.chosen
    columns = Columns(tuple((kind, name if kind in ("question", "context") else "") for kind, name in chosen))
    reading = replace(options.read_options, columns=columns)
    return question_sets.load_questions(options.calibration, "calibration", reading)


def _read_int8_files(
    options: BuildOptions, recipe: dict[str, Any], reporter: Reporter
) -> tuple[list[Question] | CalibrationCache, list[Question]]:
    """What to calibrate from, and the evaluation questions that are no part of it."""
    source: list[Question] | CalibrationCache
    if path := options.calibration_cache:
        source = calibration_cache.read_cache(path)
        calibration_cache.check_recipe(source, recipe, path)
        if options.calibration:
            questions = _calibration_questions(options)
            digest = question_sets.digest(questions, with_answers=False)
            calibration_cache.check_data(source, digest, path, options.calibration)
        seen = set(source.data.questions)
    else:
        source = _calibration_questions(options)
        seen = set(map(question_sets.fingerprint, source))

    evaluation = question_sets.load_questions(options.evaluation, "evaluation", options.read_options)
    apart = [question for question in evaluation if question_sets.fingerprint(question) not in seen]
    if not apart:
        raise BadInputError(
            f"All {len(evaluation)} evaluation questions are calibration questions too, which would flatter "
            "INT8. Split your questions between --calibration and --eval."
        )
    if shared := len(evaluation) - len(apart):
        reporter.note(
            f"The gate leaves out {shared} of its {len(evaluation)} questions, which calibration uses."
        )
    return source, apart


def _int8_inputs(
    source: list[Question] | CalibrationCache,
    evaluation: list[Question],
    builder: PromptBuilder,
    contract: BundleContract,
    options: BuildOptions,
) -> Int8Inputs:
    evaluation = list(question_sets.askable(evaluation, builder, options.evaluation, "--eval"))
    if isinstance(source, CalibrationCache):
        return Int8Inputs(source.data, [], source, evaluation)
    prompts = sorted(question_sets.askable(source, builder, options.calibration, "--calibration").values())
    data = CalibrationData(
        data_sha256=question_sets.digest(source, with_answers=False),
        prompts_sha256=hash_json(prompts),
        max_tokens=contract.generation.max_tokens,
        questions=sorted(map(question_sets.fingerprint, source)),
    )
    return Int8Inputs(data, prompts, None, evaluation)


def _open_tokenizer(
    checkpoint: Checkpoint, contract: BundleContract, model: str, reporter: Reporter
) -> Tokenizer:
    shape = checkpoint.config.shape
    try:
        plain = tokenizers.Tokenizer.from_str(checkpoint.tokenizer_json)
        tokenizer = Tokenizer(checkpoint.tokenizer_json, shape.end_token_id)
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise BadInputError(f"The tokenizer of {model} does not load ({error}). Save it again.") from None
    for holder, ids, remedy in (
        ("The tokenizer", plain.get_vocab().values(), "Use the tokenizer that the model was trained with."),
        ("config.json", (shape.start_token_id, shape.end_token_id), "Correct its start and end ids."),
        ("extraction.stop_token_ids", contract.extraction.stop_token_ids, "Correct the contract."),
    ):
        if (highest := max(ids, default=0)) >= shape.vocab_size:
            raise BadInputError(
                f"{holder} has the id {highest}, but {model} has {shape.vocab_size} tokens. {remedy}"
            )
    check_spelling(tokenizer, plain, model)
    if marks := extractor.unwritable(contract.extraction, plain):
        reporter.note(
            f"Warning: the tokenizer of {model} cannot write {', '.join(map(repr, marks))}, so the model's "
            "text will never hold that. Choose other delimiters or stops in the contract's [extraction]."
        )
    return tokenizer
