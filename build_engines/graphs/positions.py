"""T5's relative position bias, as a table by distance. Integer arithmetic keeps it the same on every CPU."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.writer import Graph, Value

Stack = Literal["encoder", "decoder"]


def bucket(offset: int, bidirectional: bool, buckets: int, max_distance: int) -> int:
    """The bucket of `offset`, which is the key's position less the query's."""
    if bidirectional:
        half = buckets // 2
        return (half if offset > 0 else 0) + _distance_bucket(abs(offset), half, max_distance)
    return _distance_bucket(max(-offset, 0), buckets, max_distance)


def _distance_bucket(distance: int, buckets: int, max_distance: int) -> int:
    exact = buckets // 2
    if distance < exact:
        return distance
    # floor(steps * log(distance / exact) / log(max_distance / exact)), without the logarithms
    steps = buckets - exact
    passed = (distance**steps * exact**step >= max_distance**step * exact**steps for step in range(1, steps))
    return exact + sum(passed)


def bias_table(checkpoint: Checkpoint, stack: Stack) -> NDArray[np.float32]:
    """[heads, 2 * max_distance + 1], for offsets from -max_distance. Those further out equal the ends."""
    count, reach = checkpoint.config.relative_buckets, checkpoint.config.relative_max_distance
    buckets = [bucket(offset, stack == "encoder", count, reach) for offset in range(-reach, reach + 1)]
    weight = checkpoint.weight(f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
    return np.ascontiguousarray(weight[buckets].T)


def position_bias(graph: Graph, checkpoint: Checkpoint, stack: Stack, offsets: Value) -> Value:
    """[heads, queries, keys] from int64 `offsets` [queries, keys]."""
    reach = checkpoint.config.relative_max_distance
    low, high = graph.constant(-reach, np.int64), graph.constant(reach, np.int64)
    columns = graph.op("Add", graph.op("Clip", offsets, low, high), high)
    return graph.op("Gather", graph.weight(f"{stack}.bias", bias_table(checkpoint, stack)), columns, axis=1)
