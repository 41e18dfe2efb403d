"""The verdicts of a server's load, reached without a server."""

import os
from contextlib import closing
from pathlib import Path

from build_engines.checkpoint.bert import FROM_A_FOLDER, open_reranker_checkpoint, with_reranker
from build_engines.checkpoint.generation_config import with_stop_tokens
from build_engines.inputs import load_contract
from build_engines.recording.confidence_fit import as_built
from build_engines.reporter import Reporter
from build_engines.repository import folder as repository
from build_engines.repository.model_files import check_model_files, parse_config
from rag_documents.errors import BadIndexError
from rag_documents.index import Index
from rag_documents.manifest import INDEX_PATH
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.golden_check import check_golden
from rag_generator.bundle.loading import Bundle, check_capacity, open_bundle
from rag_generator.bundle.manifest import CONTRACT, Manifest
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.errors import BadInputError, BundleError
from rag_generator.platform import default_threads
from rag_generator.serving.settings import Settings, read_settings


def verify_repository(root: Path, contract: str | None, reporter: Reporter) -> Manifest:
    """Raises BundleError where `rag_t5` would refuse to load, or the bundle's contract is not `contract`."""
    wanted = load_contract(contract) if contract is not None else None
    with repository.reading(root, reporter) as folder:
        bundle = open_bundle(folder)
        reporter.note(
            f"All {len(bundle.manifest.files)} hashes, the tokenizer and the contract are as built."
        )
        if wanted is not None:
            wanted = with_stop_tokens(wanted, bundle.manifest.source.stop_token_ids)
            _check_contract(bundle, wanted, str(contract))
            reporter.note(f"The contract is the same as {contract}.")
        if folder == root:
            reporter.note("This is a bundle alone, so no config.pbtxt or model.py was checked.")
            settings = read_settings({}, os.environ)
        else:
            check_model_files(root, folder, reporter)
            settings = _settings(root / "rag_t5" / "config.pbtxt")
            _check_index(root / INDEX_PATH, reporter)
        _check_engines(bundle, settings, reporter)
    return bundle.manifest


def _check_contract(bundle: Bundle, wanted: BundleContract, origin: str) -> None:
    check_capacity(wanted, bundle.manifest, origin)
    built = bundle.contract.all_keys()
    differences = [
        f"{section}.{key} is {built[section][key]!r} in the bundle and {value!r} in {origin}"
        for section, keys in as_built(_as_recorded(wanted, bundle.manifest), bundle.contract)
        .all_keys()
        .items()
        for key, value in keys.items()
        if value != built[section][key]
    ]
    if differences:
        raise BundleError(
            f"{bundle.folder / CONTRACT} is another contract: {'; '.join(differences)}. "
            f"Build with `--contract {origin}`, or pull the bundle that was."
        )


def _as_recorded(wanted: BundleContract, manifest: Manifest) -> BundleContract:
    """A bundle holds no path, so a reranker's folder is the bundle's own if it has the same weights."""
    model, built = wanted.reading.reranker, manifest.reranker
    if not (model and built and built.model is None and Path(model).expanduser().is_dir()):
        return wanted
    is_same = open_reranker_checkpoint(model).weights_sha256() == built.weights_sha256
    return with_reranker(wanted, FROM_A_FOLDER) if is_same else wanted


def _settings(path: Path) -> Settings:
    parameters = parse_config(path.read_bytes()).parameters
    try:
        return read_settings({key: value.string_value for key, value in parameters.items()}, os.environ)
    except BadInputError as error:
        raise BundleError(str(error)) from None


def _check_index(folder: Path, reporter: Reporter) -> None:
    if not os.path.lexists(folder):
        return
    try:
        with Index(folder) as index:
            reporter.note(f"The index {index.index_id} of {len(index.files):,} files is as written.")
    except BadIndexError as error:
        raise BundleError(str(error)) from None


def _check_engines(bundle: Bundle, settings: Settings, reporter: Reporter) -> None:
    threads = settings.threads or default_threads()
    for component in bundle.components:
        if RUNTIMES[component.target].needs_server:
            reporter.note(
                f"Warning: the {component.results} were not checked, since plans run only in a server. It "
                "checks them before its first answer; to hear the verdict, run `rag-pipeline check URL`."
            )
            continue
        with closing(component.open(threads)) as engine:
            warning = check_golden(bundle, component, engine, settings.require_same_bits).warning
        reporter.note(f"Warning: {warning}" if warning else f"The {component.results} match bit for bit.")
