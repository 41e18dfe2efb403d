"""Embedding. The table of words stays in the bundle's file, and the kernels read the rows that they need.

That table is half of a small model's bytes. Mapping it would let a later write to the file change answers, or
kill the process. So each row is read, and held to a checksum that was taken at load.
"""

import os
import weakref
from dataclasses import dataclass

import numpy as np

from rag_generator.engines.kernels.language import FLOATS, I32, I64, INTS, LANES, Pointer, Value, Variable
from rag_generator.engines.kernels.numerics import Constants
from rag_generator.engines.kernels.program import Argument
from rag_generator.engines.kernels.rows import each_row
from rag_generator.engines.onnx.files import WEIGHTS, EngineFiles
from rag_generator.errors import EngineError


class WordTable:
    def __init__(self, files: EngineFiles, name: str) -> None:
        self._path = files.folder / WEIGHTS
        file = os.open(self._path, os.O_RDONLY)  # open, so that the folder may be renamed or deleted
        weakref.finalize(self, os.close, file)
        checksums = [rows.view(np.int32).sum(axis=1, dtype=np.int32) for rows in files.slices(name, 256)]
        self._has_changed = np.zeros(1, np.int32)
        self.arguments: dict[str, Argument] = {
            "file": file,
            "offset": files.tensors[name]["offset"],
            "checksums": np.concatenate(checksums),
            "has_changed": self._has_changed,
        }

    def failure(self) -> EngineError | None:
        """Why the programs that ran since the last call gave no true result, if they did not."""
        if not self._has_changed[0]:
            return None
        self._has_changed[0] = 0
        return EngineError(
            f"{self._path} was overwritten, or cannot be read any more. Restart the server, and replace a "
            "bundle with `rag-pipeline build` or `pull`, which leave a running server's files alone."
        )


@dataclass(frozen=True)
class Embed:
    rows: Value
    token_ids: Pointer
    hidden: Pointer
    file: Value
    offset: Value
    checksums: Pointer
    has_changed: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        with each_row(task, self.rows) as row:
            self._write_row(self.hidden + row * constants.model_size, row, constants.model_size)

    def _write_row(self, target: Pointer, row: Value, size: int) -> None:
        code, token = row.code, self.token_ids.load(I32, row).to(I64)
        count = code.call("pread", I64, self.file.to(I32), target, 4 * size, self.offset + token * (4 * size))
        total = Variable(code.constant(0, INTS))
        with code.loop(size, LANES) as at:
            total.value += target.load(INTS, at)
        is_sound = count.equals(4 * size) & total.value.reduce("add").equals(self.checksums.load(I32, token))
        with code.when(is_sound.equals(0)):
            self.has_changed[0] = code.constant(1, I32)


@dataclass(frozen=True)
class EmbedPairs(Embed):
    """BERT's sum of three embeddings. `token_ids` is [3, rows]: words, segments and positions."""

    segments: Pointer
    positions: Pointer

    def _write_row(self, target: Pointer, row: Value, size: int) -> None:
        super()._write_row(target, row, size)
        segment, position = (
            table + self.token_ids.load(I32, self.rows * part + row).to(I64) * size
            for part, table in ((1, self.segments), (2, self.positions))
        )
        with row.code.loop(size, LANES) as at:
            target[at] = target.load(FLOATS, at) + segment.load(FLOATS, at) + position.load(FLOATS, at)
