"""Checkpoint -> repository: calibrate, write the engines, gate them, record golden results, seal, install."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from build_engines.calibration.cache import CalibrationCache
from build_engines.components.component import Component
from build_engines.components.reranker import RerankerBuild
from build_engines.components.t5 import T5Build
from build_engines.gate import answers
from build_engines.gate.results import GateResults, gate_key, shipped_results
from build_engines.inputs import BuildInputs, BuildOptions, read_inputs
from build_engines.recording import confidence_fit
from build_engines.recording.golden import golden_scores, record_golden
from build_engines.reporter import Notes, Reporter, counted
from build_engines.repository import atomic
from build_engines.repository import folder as repository
from build_engines.repository.present import is_up_to_date, present_manifest, replacement_note
from build_engines.target import CpuTarget, Target
from rag_evaluation.fitting import Fit
from rag_evaluation.questions import Question
from rag_generator.answering.answer import answer_of
from rag_generator.bundle import manifest
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.loading import open_bundle
from rag_generator.bundle.manifest import RERANKER, T5, EngineLimits, Manifest
from rag_generator.decoding.generation import Generation
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.hashing import hash_file
from rag_generator.request import Request
from rag_generator.service import Service
from rag_generator.version import PRODUCT_VERSION

__all__ = ["BuildOptions", "build"]

_LIBRARIES = ("numpy", "onnx", "onnxruntime", "regex", "safetensors", "tokenizers")

Engines = dict[str, Any]  # by component
Opener = Callable[[Component, Path], AbstractContextManager[Any]]
Generations = dict[Question, Generation]


def build(options: BuildOptions, target: Target | None = None, reporter: Reporter | None = None) -> str:
    """Write the repository `options.out`, unless it holds this very build already. Returns the bundle id."""
    target, reporter = target or CpuTarget(), reporter or Notes()
    repository.check_destination(options.out)
    inputs = read_inputs(options, target, reporter)
    with repository.writing(options.out, reporter) as out:
        present = present_manifest(out.bundle, reporter)
        if present and not options.force and is_up_to_date(present, inputs):
            out.refresh()
            reporter.note(f"{options.out} is up to date.")
            return present.bundle_id
        if present and (note := replacement_note(present, out.bundle, inputs)):
            reporter.note(note)
        with out.staged_bundle() as folder:
            _Bundler(inputs, target, reporter, folder).write()
            bundle_id = open_bundle(folder).manifest.bundle_id
            out.install(folder)
    reporter.note(f"Wrote {options.out}: {options.model}, {options.precision}, for {target.name}.")
    return bundle_id


class _Bundler:
    """Fills one staged folder. Only one set of engines is in memory at a time."""

    def __init__(self, inputs: BuildInputs, target: Target, reporter: Reporter, folder: Path) -> None:
        self.inputs, self.target, self.reporter, self.folder = inputs, target, reporter, folder
        self.components: list[Component] = [T5Build(inputs, reporter, target)]
        if inputs.reranker:
            self.components.append(RerankerBuild(inputs, reporter, inputs.reranker))

    def write(self) -> None:
        inputs, int8 = self.inputs, self.inputs.int8
        with self.reporter.bar("Reading the weights"):
            for part in self.components:
                part.check()
        sha256 = {part.name: part.outputs_sha256 for part in self.components}
        key = confidence_fit.fitted_for(inputs.contract, sha256[T5], sha256.get(RERANKER))
        must_fit = confidence_fit.needs_fitting(inputs.contract, key, inputs.labelled)
        self._write_files()

        questions = int8.evaluation if int8 else []
        gated = gate_key(self._id(self._files()), questions, inputs.options.max_loss) if int8 else None
        results = shipped_results(gated) if gated else None
        reference: Generations = {}
        written: Generations = {}
        if results:
            self.reporter.note("These very engines passed the gates when this release was made:")
        elif int8:
            reference = self._answers_in_fp32(lambda part, scratch: part.reference(scratch), questions)
        elif must_fit:  # FP32 itself would give each class of CPU other weights, and so another id
            written = self._answers_in_fp32(lambda part, scratch: part.exact(scratch), inputs.labelled)

        with self._opened(lambda part, folder: part.open(folder), self.folder) as engines:
            if reference:
                written = self._answers(engines, questions, "INT8")
                results = self._measured(engines, reference, written)
            if results:
                results.enforce(self.reporter)
            if must_fit:
                written |= self._answers(engines, [q for q in inputs.labelled if q not in written], "INT8")
            contract = self._fitted(key, written if must_fit else None)
            self._record_golden(engines, contract)
        (self.folder / manifest.CONTRACT).write_bytes(contract.to_toml().encode())
        fields = self._manifest(results, gated).model_dump(mode="json")
        (self.folder / manifest.MANIFEST).write_bytes(manifest.seal(fields))

    def _write_files(self) -> None:
        """All that the id covers. The contract's confidence is not filled in yet."""
        inputs = self.inputs
        calibrated = {part.name: part.calibrated for part in self.components if part.calibrated}
        if inputs.int8:
            cache = CalibrationCache(inputs.recipe, inputs.int8.data, calibrated)
            (self.folder / manifest.CALIBRATION_CACHE).write_bytes(cache.to_bytes())
        with self.reporter.bar(f"Writing the {inputs.options.precision.upper()} engines"):
            for part in self.components:
                part.write(folder := self.folder / part.place)
                (folder / manifest.TOKENIZER).write_bytes(part.checkpoint.tokenizer_json.encode())
        (self.folder / manifest.CONTRACT).write_bytes(inputs.contract.to_toml().encode())

    @contextmanager
    def _opened(self, opener: Opener, folder: Path) -> Iterator[Engines]:
        with ExitStack() as stack:
            with self.reporter.bar("Loading the engines"):
                engines = {
                    part.name: stack.enter_context(opener(part, folder / part.place))
                    for part in self.components
                }
            yield engines

    def _service(self, engines: Engines, contract: BundleContract) -> closing[Service]:
        given = self.inputs.reranker
        reranking = (engines[RERANKER], given.checkpoint.tokenizer) if given else None
        return closing(Service(engines[T5], self.inputs.tokenizer, contract, reranking=reranking))

    def _answers_in_fp32(self, opener: Opener, questions: list[Question]) -> Generations:
        with self._opened(opener, scratch := self.folder.with_name("fp32")) as engines:
            written = self._answers(engines, questions, "FP32")
        shutil.rmtree(scratch, ignore_errors=True)
        return written

    def _answers(self, engines: Engines, questions: list[Question], precision: str) -> Generations:
        """With nothing withheld, since an answer near the threshold would flip with no fault of INT8's."""
        if not questions:
            return {}
        with (
            self._service(engines, self.inputs.contract) as service,
            self.reporter.bar(f"Answering in {precision}", len(questions)) as advance,
        ):
            jobs = service.run(
                Request(one.question, one.context, titles=one.titles or (), min_confidence=0.0)
                for one in questions
            )
            return {one: job.generation for one, job in zip(questions, counted(jobs, advance), strict=True)}

    def _measured(self, engines: Engines, reference: Generations, written: Generations) -> GateResults:
        fp32, int8 = ([answer_of(found[one]) for one in reference] for found in (reference, written))
        measured = {part.name: part.measure(engines[part.name]) for part in self.components}
        accuracy = answers.measure(list(reference), fp32, int8, self.inputs.options.max_loss)
        return GateResults.model_validate(measured | {"answers": accuracy})

    def _fitted(self, key: str, written: dict[Question, Generation] | None) -> BundleContract:
        """The contract to store. With nothing `written` to fit on, the weights are the shipped ones."""
        contract, labelled = self.inputs.contract, self.inputs.labelled
        if contract.confidence.fit == "off":
            return contract
        fit: Fit | None
        if written is None:
            fit = confidence_fit.shipped_fits()[key]
        else:
            are_own = self.inputs.options.evaluation is None
            fit = confidence_fit.fit_on({q: written[q] for q in labelled}, contract, are_own, self.reporter)
        contract = confidence_fit.with_fit(contract, fit, key)
        origin = "the shipped weights" if written is None else "those weights"
        if fit:
            self.reporter.note(f"With {origin}, min_confidence is {contract.acceptance.min_confidence:g}.")
        return contract

    def _record_golden(self, engines: Engines, contract: BundleContract) -> None:
        given = self.inputs.reranker
        with self.reporter.bar("Recording golden results"), self._service(engines, contract) as service:
            scores = golden_scores(engines[RERANKER], given.checkpoint.tokenizer) if given else None
            record_golden(self.folder, service, self.target.name, scores)

    def _files(self) -> dict[str, str]:
        return {name: hash_file(self.folder / name) for name in atomic.files_under(self.folder)}

    def _id(self, files: dict[str, str]) -> str:
        shape = asdict(self.inputs.checkpoint.config.shape)
        return manifest.bundle_id_of(self.target.name, self.inputs.options.precision, shape, files)

    def _manifest(self, results: GateResults | None, gated: str | None) -> Manifest:
        inputs, files = self.inputs, self._files()
        fields: dict[str, Any] = {}
        for part in self.components:
            fields |= part.manifest_fields(getattr(results, part.name) if results else None)
        return Manifest(
            **fields,
            format_version=manifest.format_version(RERANKER in fields),
            bundle_id=self._id(files),
            target=self.target.name,
            precision=inputs.options.precision,
            capacity=EngineLimits.model_validate(inputs.contract.limits.model_dump()),
            accuracy=results.answers if results else None,
            gated_sha256=gated,
            product_version=PRODUCT_VERSION,
            libraries={name: version(name) for name in _LIBRARIES},
            platform=RUNTIMES[self.target.name].platform_facts(),
            inputs_sha256=inputs.sha256,
            files=files,
        )
