"""The files around the bundle that make it a Triton repository, and how those on disk stand to them."""

import filecmp
from enum import Enum, auto
from pathlib import Path
from typing import Any

from build_engines.atomic import files_under
from build_engines.tensorrt.configs import plan_model_files

# Links to the committed model_repository, which a wheel holds as copies.
_TEMPLATES = Path(__file__).with_name("templates")
# What an operator may set in a config.pbtxt without changing what the model takes and gives.
_SETTINGS = ("parameters", "instance_group", "response_cache")

ModelFiles = dict[str, bytes | Path]  # path in the repository -> its bytes, or the bundle's file to link


class State(Enum):
    SAME = auto()
    TUNED = auto()  # a config that differs only in comments and _SETTINGS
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
    return State.TUNED if path.name == "config.pbtxt" and _same_model(found, wanted) else State.DIFFERENT


def parse_config(text: bytes) -> Any:
    """Triton's ModelConfig message, or None if Triton could not read the text either."""
    from google.protobuf import text_format
    from tritonclient.grpc import model_config_pb2  # slow to import, and seldom needed

    try:
        return text_format.Parse(text, model_config_pb2.ModelConfig())
    except (text_format.ParseError, UnicodeDecodeError):
        return None


def _same_model(found: bytes, wanted: bytes) -> bool:
    first, second = parse_config(found), parse_config(wanted)
    if first is None:
        return False
    for name in _SETTINGS:
        first.ClearField(name)
        second.ClearField(name)
    return bool(first == second)
