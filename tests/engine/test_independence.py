"""A row's logits depend on that row alone."""

from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.engines.cpu import CpuEngine
from tests.support.engine_runs import rows_that_differ, run_alone, run_together, scripts
from tests.support.per_batch_scales import per_batch_scales


@pytest.mark.parametrize("precision", ["int8", "fp32"])
@settings(max_examples=12)
@given(
    rows=st.lists(
        st.tuples(st.integers(1, 300), st.integers(1, 6), st.integers(0, 20)), min_size=2, max_size=9
    ),
    threads=st.integers(1, 7),
)
def test_neighbours_positions_and_threads_change_no_bit(tiny, precision, rows, threads):
    engines = tiny("flan")
    lengths, beams, starts = zip(*rows, strict=True)
    batch, folder = scripts(lengths, steps=18, beams=beams), getattr(engines, precision)
    with (
        closing(CpuEngine(folder, engines.shape, 1)) as lone,
        closing(CpuEngine(folder, engines.shape, threads)) as shared,
    ):
        assert rows_that_differ(run_together(shared, batch, starts), run_alone(lone, batch)) == []


def rows_changed_by_batching(repository):
    folder, rows = repository / BUNDLE_PATH, scripts([200, 17, 64, 130], beams=(1, 4), vocab=32100)
    shape = read_manifest(folder).shape
    with closing(CpuEngine(folder, shape, 1)) as engine:
        alone = run_alone(engine, rows)
    with closing(CpuEngine(folder, shape, 3)) as engine:
        return rows_that_differ(run_together(engine, rows, starts=[0, 1, 0, 2]), alone)


def test_real_weights_keep_their_bits_in_a_batch(repository, fp32_repository):
    assert rows_changed_by_batching(repository) == []
    assert rows_changed_by_batching(fp32_repository) == []


def test_per_batch_scales_are_caught(repository):
    with per_batch_scales():
        assert rows_changed_by_batching(repository) == [0, 1, 2, 3]
