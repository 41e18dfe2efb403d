"""The files around the bundle that make it a Triton repository, and how those on disk stand to them."""

import filecmp
from enum import Enum, auto
from pathlib import Path

from build_engines.reporter import Reporter
from build_engines.repository.atomic import files_under
from build_engines.repository.model_configs import declared_model, parse_config
from build_engines.tensorrt.configs import plan_model_files
from rag_generator.bundle.loading import read_manifest
from rag_generator.errors import BundleError
from rag_generator.version import PRODUCT_VERSION

__all__ = ["CONFIG", "ModelFiles", "State", "check_model_files", "model_files", "parse_config", "state_of"]

CONFIG = "config.pbtxt"
# Links to the committed model_repository, which a wheel holds as copies.
_TEMPLATES = Path(__file__).parents[1] / "templates"
_RESTORE = "Run `rag-pipeline build` or `rag-pipeline pull` into this folder again, which restores it."

ModelFiles = dict[str, bytes | Path]  # path in the repository -> its bytes, or the bundle's file to link


class State(Enum):
    SAME = auto()
    TUNED = auto()  # a config that differs only in comments and settings
    DIFFERENT = auto()
    MISSING = auto()


def model_files(bundle_folder: Path) -> ModelFiles:
    names = [name for name in files_under(_TEMPLATES) if "__pycache__" not in name]
    files: ModelFiles = {name: (_TEMPLATES / name).read_bytes() for name in names}
    return files | plan_model_files(bundle_folder)


def state_of(path: Path, wanted: bytes | Path) -> State:
    if not path.is_file():
        return State.MISSING
    if isinstance(wanted, Path):
        same = wanted.is_file() and (path.samefile(wanted) or filecmp.cmp(path, wanted, shallow=False))
        return State.SAME if same else State.DIFFERENT
    if (found := path.read_bytes()) == wanted:
        return State.SAME
    is_tuned = path.name == CONFIG and declared_model(found) == declared_model(wanted)
    return State.TUNED if is_tuned else State.DIFFERENT


def check_model_files(root: Path, bundle_folder: Path, reporter: Reporter) -> None:
    """Raises BundleError for files that Triton would not load."""
    wanted = model_files(bundle_folder)
    states = {root / name: state_of(root / name, content) for name, content in wanted.items()}
    for path, state in states.items():
        if path.name == "README" and path.parent.is_dir():  # it only keeps a version folder in being
            continue
        if state is State.MISSING:
            raise BundleError(f"{path} is missing. {_RESTORE}")
        if state is State.DIFFERENT:
            config = parse_config(path.read_bytes()) if path.name == CONFIG else None
            if config is None or config.name != path.parent.name:
                raise BundleError(f"{path} is not the file that this release writes there. {_RESTORE}")
    if any(state is not State.SAME for state in states.values()):
        _check_ensembles([path for path in states if path.name == CONFIG])
    if different := [str(path) for path, state in states.items() if state is State.DIFFERENT]:
        is_earlier = read_manifest(bundle_folder).product_version != PRODUCT_VERSION
        finding = (
            f"An earlier release wrote {root}, and it serves as it did"
            if is_earlier
            else f"Warning: {', '.join(different)} differs from this release's by more than its settings"
        )
        reporter.note(f"{finding}. For this release's files, build or pull into it again; settings are kept.")


def _check_ensembles(paths: list[Path]) -> None:
    """Files of two releases may each be whole, and yet not fit together."""
    configs = {path.parent.name: (path, parse_config(path.read_bytes())) for path in paths}
    for path, config in configs.values():
        for step in (step for step in config.ensemble_scheduling.step if step.model_name in configs):
            member_path, member = configs[step.model_name]
            lacking = set(step.input_map) - {tensor.name for tensor in member.input}
            lacking |= set(step.output_map) - {tensor.name for tensor in member.output}
            if lacking:
                raise BundleError(f"{member_path} lacks {min(lacking)}, which {path} uses. {_RESTORE}")
