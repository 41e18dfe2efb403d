"""From a checkpoint to a bundle's plans, timing cache and layout."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx

from build_engines.checkpoint.t5 import Checkpoint
from build_engines.graphs.quantize import Floats
from build_engines.tensorrt.audit import audit_precision, audit_replay
from build_engines.tensorrt.checker import check_graph
from build_engines.tensorrt.compiler import Compile
from build_engines.tensorrt.graphs import int8_products, quantized_products, write_graphs
from build_engines.tensorrt.shapes import shapes_for
from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.manifest import TIMING_CACHE
from rag_generator.engines.tensorrt.layout import DECODER, LAYOUT_FILE, Plan, PlanLayout, PlanTensor
from rag_generator.errors import BundleError
from rag_generator.hashing import hash_json


def write_plans(
    compile_plan: Compile,
    checkpoint: Checkpoint,
    folder: Path,
    statistics: Mapping[str, Floats] | None,
    contract: BundleContract,
    replayed: bytes | None,
) -> dict[str, Any]:
    """INT8 plans, or FP32 ones without `statistics`. `replayed` is a timing cache that must be followed.

    Returns facts for the manifest.
    """
    shapes, plans, timing_cache = shapes_for(contract), {}, replayed or b""
    audited, summed = {}, {}
    with tempfile.TemporaryDirectory(prefix="rag-pipeline-graphs-") as scratch:
        for name, path in write_graphs(checkpoint, Path(scratch), statistics).items():
            check_graph(path)
            model = onnx.load(path, load_external_data=False)
            plan = plans[name] = _describe(model, f"{name}_{'int8' if statistics else 'fp32'}.trt")
            profile = {point: plan.input_shapes(sizes) for point, sizes in shapes.profile().items()}
            compiled = compile_plan(path, profile, timing_cache, replayed is not None)
            if replayed is None:
                timing_cache = compiled.timing_cache
            else:  # the given bytes are stored, so that a replay has its original's hash
                audit_replay(plan.file, compiled.tactics_before, compiled.tactics_after)
            products = int8_products(model) if statistics else {}
            # A greedy step multiplies one row, for which a matrix kernel may rightly lose to a plain sum.
            one_row = quantized_products(model) if name == DECODER else set()
            with _keeping_on_refusal(plan.file, compiled.inspection):
                summed[plan.file] = audit_precision(plan.file, compiled.inspection, products, one_row)
            audited[plan.file] = len(products)
            (folder / plan.file).write_bytes(compiled.plan)
    (folder / TIMING_CACHE).write_bytes(timing_cache)
    layout = PlanLayout(shapes=shapes, plans=plans)
    (folder / LAYOUT_FILE).write_text(layout.model_dump_json() + "\n", encoding="utf-8")
    tactics = compiled.tactics_after
    return {
        "int8_products": audited,
        "mulsum_products": summed,
        "tactics": len(tactics),
        "tactics_sha256": hash_json(dict(tactics)),
    }


@contextmanager
def _keeping_on_refusal(plan: str, inspection: str) -> Iterator[None]:
    """A failed build removes all that it wrote, so the evidence goes to the temporary folder."""
    try:
        yield
    except BundleError as error:
        with tempfile.NamedTemporaryFile(prefix=f"{plan}-", suffix=".layers.json", delete=False) as kept:
            kept.write(inspection.encode())
        raise BundleError(f"{error} TensorRT's list of layers is in {kept.name}") from None


def _describe(model: onnx.ModelProto, file: str) -> Plan:
    def tensor(value: onnx.ValueInfoProto) -> PlanTensor:
        kind = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name
        dims = [dim.dim_param or dim.dim_value for dim in kind.shape.dim]
        return PlanTensor.model_validate({"name": value.name, "dtype": dtype, "dims": dims})

    graph = model.graph
    return Plan(file=file, inputs=tuple(map(tensor, graph.input)), outputs=tuple(map(tensor, graph.output)))
