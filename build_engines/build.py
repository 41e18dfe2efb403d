"""Checkpoint -> repository: calibrate, write the engines, gate them, record golden results, seal, install."""

import shutil
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from build_engines.calibration.cache import CalibrationCache, check_weights
from build_engines.calibration.t5 import calibrate
from build_engines.components import RerankerBuild
from build_engines.gate import t5 as gate
from build_engines.inputs import BuildInputs, BuildOptions, Int8Inputs, read_inputs
from build_engines.recording import confidence_fit
from build_engines.recording.golden import golden_scores, record_golden
from build_engines.reporter import Notes, Reporter, counted
from build_engines.repository import atomic
from build_engines.repository import folder as repository
from build_engines.target import CpuTarget, Target, build_threads
from rag_evaluation.questions import Question
from rag_generator.answering.answer import answer_of
from rag_generator.bundle import manifest
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.loading import check_files, open_bundle
from rag_generator.bundle.manifest import Accuracy, Calibration, EngineLimits, Manifest, ModelOrigin
from rag_generator.decoding.generation import Generation
from rag_generator.engines.interface import Engine, Reranker
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.errors import BundleError
from rag_generator.hashing import hash_file
from rag_generator.request import Request
from rag_generator.service import Service
from rag_generator.version import PRODUCT_VERSION

__all__ = ["BuildOptions", "build"]

_LIBRARIES = ("numpy", "onnx", "onnxruntime", "regex", "safetensors", "tokenizers")


def build(options: BuildOptions, target: Target | None = None, reporter: Reporter | None = None) -> str:
    """Write the repository `options.out`, unless it holds this very build already. Returns the bundle id."""
    target, reporter = target or CpuTarget(), reporter or Notes()
    repository.check_destination(options.out)
    inputs = read_inputs(options, target, reporter)
    with repository.writing(options.out, reporter) as out:
        if not options.force and (present := _already_built(out.bundle, inputs, reporter)):
            out.refresh()
            reporter.note(f"{options.out} is up to date.")
            return present.bundle_id
        with out.staged_bundle() as folder:
            _Bundler(inputs, target, reporter, folder).write()
            bundle_id = open_bundle(folder).manifest.bundle_id
            out.install(folder)
    reporter.note(f"Wrote {options.out}: {options.model}, {options.precision}, for {target.name}.")
    return bundle_id


def _already_built(folder: Path, inputs: BuildInputs, reporter: Reporter) -> Manifest | None:
    if not folder.exists():
        return None
    try:
        present = check_files(folder)
    except BundleError as error:
        reporter.note(f"Replacing a damaged bundle: {str(error).removesuffix(manifest.REMEDY).strip()}")
        return None
    cache = inputs.int8.cache if inputs.int8 else None
    if cache and present.calibration and present.calibration.statistics_sha256 != cache.statistics_sha256:
        return None
    statistics = present.reranker.statistics_sha256 if present.reranker else None
    if cache and cache.reranker and statistics and statistics != cache.reranker.statistics_sha256:
        return None
    if not RUNTIMES[present.target].can_load(present.platform):
        return None
    return present if present.inputs_sha256 == inputs.sha256 else None


@dataclass(frozen=True)
class _Bundler:
    """Fills one staged folder. Only one set of engines is in memory at a time."""

    inputs: BuildInputs
    target: Target
    reporter: Reporter
    folder: Path

    def write(self) -> None:
        inputs, int8, options = self.inputs, self.inputs.int8, self.inputs.options
        with self.reporter.bar("Reading the weights"):
            weights_sha256 = inputs.checkpoint.weights_sha256()
            part = RerankerBuild(inputs.reranker, self.reporter) if inputs.reranker else None
        key = confidence_fit.fitted_for(
            inputs.contract, weights_sha256, part.weights_sha256 if part else None
        )
        must_fit = confidence_fit.needs_fitting(inputs.contract, key, inputs.labelled)
        cache = self._calibration(int8, weights_sha256, part) if int8 else None
        reference = self._fp32_answers(int8.evaluation, part) if int8 else []
        with self.reporter.bar(f"Writing the {options.precision.upper()} engines"):
            statistics = cache.statistics if cache else None
            facts = self.target.write_engines(
                inputs.checkpoint,
                self.folder,
                options.precision,
                statistics,
                inputs.contract,
                options.timing_cache,
            )
        with (
            part.written(self.folder / manifest.RERANKER, options.max_loss)
            if part
            else nullcontext() as reranker,
            self.target.open_engine(self.folder, inputs.checkpoint.config.shape) as engine,
        ):
            questions = int8.evaluation if int8 else inputs.labelled if must_fit else []
            service = self._service(engine, reranker, inputs.contract)
            written = self._generations(service, questions, options.precision) if questions else []
            accuracy = self._gate(questions, reference, written) if int8 else None
            contract = self._fitted(key, dict(zip(questions, written, strict=True)) if must_fit else None)
            with self.reporter.bar("Recording golden results"):
                scores = None
                if inputs.reranker and reranker:
                    scores = golden_scores(reranker, inputs.reranker.checkpoint.tokenizer)
                record_golden(
                    self.folder, self._service(engine, reranker, contract), self.target.name, scores
                )
        (self.folder / manifest.TOKENIZER).write_bytes(inputs.checkpoint.tokenizer_json.encode())
        (self.folder / manifest.CONTRACT).write_bytes(contract.to_toml().encode())
        fields = self._manifest(weights_sha256, cache, accuracy, facts, part).model_dump(mode="json")
        (self.folder / manifest.MANIFEST).write_bytes(manifest.seal(fields))

    def _calibration(
        self, int8: Int8Inputs, weights_sha256: str, part: RerankerBuild | None
    ) -> CalibrationCache:
        if (cache := int8.cache) and (path := self.inputs.options.calibration_cache):
            check_weights(cache, weights_sha256, path)
            self.reporter.note(f"Skipping calibration: the statistics are in {path}.")
        else:
            with self.reporter.bar("Calibrating", len(int8.prompts)) as advance:
                prompts = counted((np.array(ids, np.int32) for ids in int8.prompts), advance)
                statistics = calibrate(self.inputs.checkpoint, prompts, int8.data.max_tokens, build_threads())
            cache = CalibrationCache(weights_sha256, self.inputs.recipe, int8.data, statistics)
        path = self.inputs.options.calibration_cache
        cache = replace(cache, reranker=part.calibrate(int8.cache, path) if part else None)
        (self.folder / manifest.CALIBRATION_CACHE).write_bytes(cache.to_bytes())
        return cache

    def _fp32_answers(self, questions: list[Question], part: RerankerBuild | None) -> list[str]:
        """From the CPU whatever the target, since those graphs are the ones held to Transformers."""
        checkpoint, scratch, cpu = self.inputs.checkpoint, self.folder.with_name("fp32"), CpuTarget()
        with self.reporter.bar("Writing FP32 engines to compare with"):
            cpu.write_engines(checkpoint, scratch, "fp32", None, self.inputs.contract, None)
        with (
            part.reference(scratch / manifest.RERANKER) if part else nullcontext() as reranker,
            cpu.open_engine(scratch, checkpoint.config.shape) as engine,
        ):
            service = self._service(engine, reranker, self.inputs.contract)
            written = self._generations(service, questions, "fp32")
        shutil.rmtree(scratch, ignore_errors=True)
        return _texts(written)

    def _service(self, engine: Engine, reranker: Reranker | None, contract: BundleContract) -> Service:
        given = self.inputs.reranker
        reranking = (reranker, given.checkpoint.tokenizer) if reranker and given else None
        return Service(engine, self.inputs.tokenizer, contract, reranking=reranking)

    def _gate(self, questions: list[Question], reference: list[str], written: list[Generation]) -> Accuracy:
        accuracy = gate.measure(questions, reference, _texts(written), self.inputs.options.max_loss)
        self.reporter.note(gate.summary(accuracy))
        gate.enforce(accuracy)
        return accuracy

    def _generations(self, service: Service, questions: list[Question], precision: str) -> list[Generation]:
        """With nothing withheld, since an answer near the threshold would flip with no fault of INT8's."""
        with self.reporter.bar(f"Answering in {precision.upper()}", len(questions)) as advance:
            jobs = service.run(Request(one.question, one.context, min_confidence=0.0) for one in questions)
            return [job.generation for job in counted(jobs, advance)]

    def _fitted(self, key: str, written: dict[Question, Generation] | None) -> BundleContract:
        """The contract to store. With nothing `written` to fit on, the weights are the shipped ones."""
        contract, labelled = self.inputs.contract, self.inputs.labelled
        if contract.confidence.fit == "off":
            return contract
        if written is None:
            fit = confidence_fit.shipped_fits()[key]
        else:
            fit = confidence_fit.fit_on(labelled, [written[question] for question in labelled], self.reporter)
        contract = confidence_fit.with_fit(contract, fit, key)
        origin = "the shipped weights" if written is None else "those weights"
        self.reporter.note(f"With {origin}, min_confidence is {contract.acceptance.min_confidence:g}.")
        return contract

    def _manifest(
        self,
        weights_sha256: str,
        cache: CalibrationCache | None,
        accuracy: Accuracy | None,
        facts: dict[str, Any],
        part: RerankerBuild | None,
    ) -> Manifest:
        inputs, source, shape = (
            self.inputs,
            self.inputs.checkpoint.source,
            self.inputs.checkpoint.config.shape,
        )
        files = {name: hash_file(self.folder / name) for name in atomic.files_under(self.folder)}
        return Manifest(
            format_version=manifest.format_version(part is not None),
            bundle_id=manifest.bundle_id_of(self.target.name, inputs.options.precision, asdict(shape), files),
            target=self.target.name,
            precision=inputs.options.precision,
            shape=shape,
            capacity=EngineLimits.model_validate(inputs.contract.limits.model_dump()),
            source=ModelOrigin(
                model=source.name,
                revision=source.revision,
                weight_files=inputs.weight_files,
                weights_sha256=weights_sha256,
                stop_token_ids=list(inputs.checkpoint.generation.stop_token_ids),
            ),
            recipe=inputs.recipe,
            calibration=None
            if cache is None
            else Calibration(
                questions=len(cache.data.questions),
                data_sha256=cache.data.data_sha256,
                statistics_sha256=cache.statistics_sha256,
            ),
            accuracy=accuracy,
            engine_facts=facts,
            product_version=PRODUCT_VERSION,
            libraries={name: version(name) for name in _LIBRARIES},
            platform=RUNTIMES[self.target.name].platform_facts(),
            inputs_sha256=inputs.sha256,
            files=files,
            reranker=part.record if part else None,
        )


def _texts(generations: list[Generation]) -> list[str]:
    return [answer_of(generation).text_output for generation in generations]
