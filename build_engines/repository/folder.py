"""Puts a bundle into a model repository: whole or not at all, and without losing anybody else's files."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from build_engines.reporter import Reporter
from build_engines.repository import atomic
from build_engines.repository.model_configs import with_settings_of
from build_engines.repository.model_files import CONFIG, ModelFiles, State, model_files, state_of
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.bundle.manifest import MANIFEST
from rag_generator.errors import BadInputError, BundleError, UnavailableError
from rag_generator.hashing import hash_file

# Both lie beside the bundle. Triton takes any folder in the root for a model, and the root's own parent may
# be on another file system.
_STAGING = ".staging-"
_PREVIOUS = ".previous-bundle"
# Moved in this order, so that a kill between two renames loses no edit, and leaves no ensemble that uses a
# tensor which its members lack.
_STEPS = ("backups", "members", "ensembles")
_ENSEMBLES = ("rag_pipeline", "rag_pipeline_stream")


class Repository:
    """A repository that this process alone is writing; see `writing`."""

    def __init__(self, root: Path, reporter: Reporter) -> None:
        self.root = root
        self.bundle = root / BUNDLE_PATH
        self._reporter = reporter

    @contextmanager
    def staged_bundle(self) -> Iterator[Path]:
        """An empty folder for `install`. Its parent is scratch space, and goes with it."""
        with self._scratch() as scratch:
            (scratch / "bundle").mkdir()
            yield scratch / "bundle"

    def install(self, staged: Path) -> None:
        """All that needs room on the disk comes first; after it there are only renames."""
        wanted, previous = model_files(staged), self._previous_model_files()
        obsolete = [
            name
            for name, content in previous.items()
            if name not in wanted and state_of(self.root / name, content) is State.SAME
        ]
        changes = staged.with_name("model-files")
        self._stage_model_files(self._outdated(wanted), previous, changes)
        self._keep_strangers(staged)
        atomic.sync_tree(staged)
        self._move_model_files(changes)
        self._swap_in(staged)
        for name in obsolete:
            self._remove(name)

    def refresh(self) -> None:
        """Bring the files around an unchanged bundle up to date. Writes nothing when they are."""
        if outdated := self._outdated(model_files(self.bundle)):
            with self._scratch() as scratch:
                self._stage_model_files(outdated, {}, scratch / "model-files")
                self._move_model_files(scratch / "model-files")

    def recover(self) -> None:
        """Tidy up after a writer that was killed."""
        previous = self.bundle.with_name(_PREVIOUS)
        if previous.exists() and not self.bundle.exists():
            previous.rename(self.bundle)
        for leftover in (previous, *self.bundle.parent.glob(f"{_STAGING}*")):
            shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = self.bundle.with_name(f"{_STAGING}{uuid.uuid4().hex[:12]}")
        with atomic.made(scratch):
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def _previous_model_files(self) -> ModelFiles:
        try:
            return model_files(self.bundle)
        except BundleError:
            return {}

    def _outdated(self, wanted: ModelFiles) -> ModelFiles:
        states = {name: state_of(self.root / name, content) for name, content in wanted.items()}
        for name in (name for name, state in states.items() if state is State.TUNED):
            self._reporter.note(
                f"Keeping the settings in {self.root / name}; delete it for the standard ones."
            )
        return {name: wanted[name] for name in wanted if states[name] not in (State.SAME, State.TUNED)}

    def _stage_model_files(self, files: ModelFiles, previous: ModelFiles, folder: Path) -> None:
        backups, members, ensembles = (folder / step for step in _STEPS)
        for step in (backups, members, ensembles):
            step.mkdir(parents=True)
        for name, content in files.items():
            staged = (ensembles if Path(name).parts[0] in _ENSEMBLES else members) / name
            staged.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                atomic.link_or_copy(content, staged)
                continue
            state = state_of(self.root / name, previous.get(name, content))
            is_theirs = state in (State.TUNED, State.DIFFERENT)
            staged.write_bytes(self._over_edits(name, content, backups) if is_theirs else content)
        atomic.sync_tree(folder)

    def _over_edits(self, name: str, content: bytes, backups: Path) -> bytes:
        """What replaces a file that a person or another release wrote. That one goes to `backups`."""
        found = self.root / name
        backup = f"{name}.replaced-{hash_file(found)[:8]}"
        (backups / backup).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(found, backups / backup)
        tuned = with_settings_of(found.read_bytes(), content) if found.name == CONFIG else content
        self._reporter.note(
            f"{found} is not this release's file. Replacing it, "
            f"{'' if tuned == content else 'with its settings carried over, '}and keeping it as {backup}."
        )
        return tuned

    def _move_model_files(self, folder: Path) -> None:
        for step in _STEPS:
            atomic.move_into(folder / step, self.root)

    def _keep_strangers(self, staged: Path) -> None:
        """Carry over what somebody else put into the bundle's folder. Loading ignores it."""
        try:
            ours = {MANIFEST, *read_manifest(self.bundle).files}
        except BundleError:
            ours = set()
        for name in atomic.files_under(self.bundle):
            if name not in ours and not os.path.lexists(staged / name):
                atomic.link_or_copy(self.bundle / name, staged / name)

    def _swap_in(self, staged: Path) -> None:
        """No file is written in place, so a running server keeps the ones that it has opened."""
        if not os.path.lexists(self.bundle):
            staged.rename(self.bundle)
        elif not atomic.exchange(staged, self.bundle):
            self.bundle.rename(self.bundle.with_name(_PREVIOUS))
            try:
                staged.rename(self.bundle)
            finally:
                self.recover()
        atomic.sync(self.bundle.parent)

    def _remove(self, name: str) -> None:
        (self.root / name).unlink()
        for folder in Path(name).parents[:-1]:
            with suppress(OSError):  # somebody else's file is in it
                (self.root / folder).rmdir()


@contextmanager
def writing(root: Path, reporter: Reporter) -> Iterator[Repository]:
    """Wait for any other build or pull into `root`, and explain what the disk refuses meanwhile."""
    check_destination(root)
    try:
        with atomic.locked(
            root, lambda: reporter.note(f"Waiting for another command that is using {root}...")
        ):
            repository = Repository(root.absolute(), reporter)
            repository.recover()
            yield repository
    except OSError as error:
        # NumPy reports a short write with no errno.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None):
            raise UnavailableError(
                f"There is no room to write {error.filename or root} ({error.strerror or error}), so the "
                "repository was left as it was. Free space there and in TMPDIR, and run this again."
            ) from None
        raise BadInputError(
            f"Cannot write {error.filename or root} ({error.strerror}). Name a folder you may write."
        ) from None


def check_destination(root: Path) -> None:
    for path in (root / BUNDLE_PATH, *(root / BUNDLE_PATH).parents):
        try:
            mode = path.lstat().st_mode  # one look: this runs before the lock, while folders come and go
        except OSError:
            continue
        if not stat.S_ISDIR(mode) and not os.path.isdir(path):  # a link to a folder will do
            raise BadInputError(f"{path} is not a folder. Move it away, or name another place.")


@contextmanager
def reading(root: Path, reporter: Reporter) -> Iterator[Path]:
    """The bundle's folder, which no build or pull replaces meanwhile. `root` may be that folder itself."""
    unreadable = BadInputError(
        f"{root} is not a folder that can be read. Name what `build` or `pull` wrote as --out."
    )
    if not os.path.isdir(root) or not os.access(root, os.R_OK | os.X_OK):
        raise unreadable
    lock = atomic.locked(
        root, lambda: reporter.note(f"Waiting for a build or pull into {root}..."), shared=True
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except FileNotFoundError:  # the first build into it failed, and took the folder with it
            raise unreadable from None
        yield root if (root / MANIFEST).is_file() else root / BUNDLE_PATH
