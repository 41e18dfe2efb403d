"""What a build finds in its repository: the very bundle that it would write, or one that it will replace."""

from pathlib import Path

from build_engines.inputs import BuildInputs
from build_engines.reporter import Reporter
from rag_generator.bundle.contract import PRESETS, BundleContract, load_preset, parse_stored_contract
from rag_generator.bundle.loading import check_files
from rag_generator.bundle.manifest import CONTRACT, REMEDY, T5, Manifest
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.errors import BadInputError, BundleError


def present_manifest(folder: Path, reporter: Reporter) -> Manifest | None:
    try:
        return check_files(folder) if folder.exists() else None
    except BundleError as error:
        reporter.note(f"Replacing a damaged bundle: {str(error).removesuffix(REMEDY).strip()}")
        return None


def is_up_to_date(present: Manifest, inputs: BuildInputs) -> bool:
    cached = inputs.int8.cache.components if inputs.int8 and inputs.int8.cache else {}
    return (
        present.inputs_sha256 == inputs.sha256
        and RUNTIMES[present.target].can_load(present.platform)
        and all(
            record.statistics_sha256 == cached[name].statistics_sha256
            for name, record in present.components.items()
            if name in cached
        )
    )


def replacement_note(present: Manifest, folder: Path, inputs: BuildInputs) -> str | None:
    """For a build that changes the model or the preset, as one with no options does after an upgrade."""
    try:
        stored = parse_stored_contract((folder / CONTRACT).read_text("utf-8"), origin=CONTRACT)
    except BadInputError:  # a later release's
        stored = None
    is_same_model = present.source.weight_files == inputs.weight_files[T5]
    if is_same_model and stored and _kind(stored) == _kind(inputs.contract):
        return None
    preset = next((name for name in PRESETS if stored and _kind(load_preset(name)) == _kind(stored)), None)
    options, model = inputs.options, present.source.model
    return (
        f"Replacing the bundle in {options.out} ({model or 'a model from a folder'}, "
        f"{preset or 'its own contract'}) with {options.model}, {options.contract}. To keep it, press "
        "Ctrl-C, which leaves it whole, and serve it as it is or give another --out. To build its like, give "
        f"--model {model or 'FOLDER'} --contract {preset or 'FILE'} (with make, MODEL and CONTRACT)."
    )


def _kind(contract: BundleContract) -> tuple[str, bool]:
    """What tells the presets apart, in any release."""
    return contract.prompt.template, bool(contract.reading.reranker)
