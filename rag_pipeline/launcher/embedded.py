"""The tritonserver inside NVIDIA's wheel, and the Python that its models run in."""

import importlib.util
import os
import platform
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from rag_generator.errors import PipelineError

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_STUB = "triton_python_backend_stub"
# Triton puts the working folder first on a model's sys.path, after start-up. This makes that entry find
# nothing, so that a user's own generator.py cannot take our place, and relative paths keep their meaning.
_HIDE_WORKING_FOLDER = (
    "import importlib.machinery, os, sys; "
    "sys.path_importer_cache[os.getcwd()] = importlib.machinery.FileFinder(os.devnull)"
)


def find_tritonserver() -> Path | None:
    spec = importlib.util.find_spec("pytriton")  # found, never imported: only its binaries are used
    if spec is None or spec.origin is None:
        return None
    binary = Path(spec.origin).parent / "tritonserver" / "bin" / "tritonserver"
    return binary if binary.is_file() else None


def check_prerequisites() -> tuple[Path, Path]:
    """The server's binary and this Python's shared library, or what is missing and the ways round it."""
    binary = find_tritonserver()
    if unmet := _unmet_needs():
        problem = (
            "The embedded tritonserver needs Python 3.11 or 3.12 with NumPy 1.26, on Linux with glibc 2.35 "
            f"or later, and this is {' and '.join(unmet)}. Install rag-pipeline in such an environment"
        )
    elif binary is None:
        problem = "The embedded tritonserver is not installed. Run `pip install nvidia-pytriton==0.7.0`"
    else:
        return binary, _shared_libpython()
    raise PipelineError(f"{problem}, use the Docker image, or name your own server with --tritonserver PATH.")


def _unmet_needs() -> list[str]:
    (libc, release), numpy = platform.libc_ver(), metadata.version("numpy")
    needs = {
        f"Python {_PYTHON}": _PYTHON in ("3.11", "3.12"),  # the wheel has a stub for each
        f"NumPy {numpy}": numpy.startswith("1."),  # under 2, a model's process dies at its first request
        f"{platform.system()} {libc} {release}".strip(): (
            libc == "glibc" and tuple(map(int, release.split(".")[:2])) >= (2, 35)
        ),
    }
    return [found for found, is_met in needs.items() if not is_met]


def _shared_libpython() -> Path:
    name = f"libpython{_PYTHON}.so.1.0"
    folders = [Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR") or sys.base_prefix)]
    folders += [folder / (sysconfig.get_config_var("MULTIARCH") or "") for folder in folders]
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise PipelineError(
        f"Triton needs {name}, which the Python in {sys.base_prefix} lacks: install it (on Debian and "
        f"Ubuntu, `apt install libpython{_PYTHON}`), or use a Python built with --enable-shared."
    )


def prepare(scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Lay out under `scratch` what the wheel lacks. Returns the command's start and its variables."""
    binary, libpython = check_prerequisites()
    root = binary.parents[1]
    backend = scratch / "backends" / "python"
    for source in [
        *(root / "backends" / "python").iterdir(),
        root / "python_backend_stubs" / _PYTHON / _STUB,
    ]:
        _link(backend / source.name, source)
    # Only libpython: the rest of a conda `lib` would replace the libraries of the shell that Triton starts.
    libraries = _link(scratch / "lib" / libpython.name, libpython).parent
    variables = {
        "PATH": _prepended("PATH", _mirror_python(scratch)),
        "LD_LIBRARY_PATH": _prepended("LD_LIBRARY_PATH", libraries),
    }
    return [
        str(binary),
        f"--backend-directory={backend.parent}",
        f"--cache-directory={root / 'caches'}",
    ], variables


def _mirror_python(scratch: Path) -> Path:
    """A virtual environment of links that imports what this process imports. Returns its `bin`.

    A model's Python takes the first `python3` on PATH for its own, ignores PYTHONPATH, and reads paths
    as ASCII. Through these links it works wherever, and however, this package was installed.
    """
    base = _link(scratch / "base", Path(sys.base_prefix))
    mirror = scratch / "python"
    _link(mirror / "bin" / "python3", Path(sys.executable).resolve())
    (mirror / "pyvenv.cfg").write_text(
        f"home = {base / 'bin'}\ninclude-system-site-packages = false\n", encoding="ascii"
    )
    links = [_link(scratch / "imports" / str(n), folder) for n, folder in enumerate(_import_folders())]
    packages = mirror / "lib" / f"python{_PYTHON}" / "site-packages"
    packages.mkdir(parents=True)
    lines = [*map(str, links), _HIDE_WORKING_FOLDER]
    (packages / "imports.pth").write_text("".join(f"{line}\n" for line in lines), encoding="ascii")
    return mirror / "bin"


def _import_folders() -> list[Path]:
    standard_library = Path(sysconfig.get_path("stdlib"))
    # sys.path[0] is the script's folder or the working directory, which no model should import from.
    folders = [Path(entry).absolute() for entry in [*sys.path[1:], *site.getsitepackages()] if entry]
    folders.append(Path(__file__).parents[2])
    built_in = (standard_library, standard_library / "lib-dynload")
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir() and folder not in built_in]


def _link(link: Path, target: Path) -> Path:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    return link


def _prepended(variable: str, folder: Path) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
