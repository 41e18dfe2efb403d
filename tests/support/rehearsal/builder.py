"""The real `tensorrt` target, but for the function that calls TensorRT. A "plan" here is its ONNX graph."""

import json
from contextlib import closing, contextmanager

import onnx

from build_engines.tensorrt.compiler import Compiled
from build_engines.tensorrt.graphs import quantized_products
from build_engines.tensorrt.target import TensorRtTarget
from rag_generator.engines.tensorrt.engine import PlanEngine
from rag_generator.engines.tensorrt.layout import read_layout
from rag_generator.hashing import hash_json
from rag_pipeline.plan_staging import StagedServer
from tests.support.rehearsal.stand_in import OnnxPlan


def compile_stand_in(graph, shapes, timing_cache, replay):
    """As in TensorRT, a product whose shapes the cache has not seen adds a tactic to it.

    The layers only let a rehearsal through the audit, which tests/tensorrt/test_compiling.py tests.
    """
    model = onnx.load(graph)
    onnx.helper.set_model_props(model, {"profile": json.dumps(shapes)})
    products = [node.name for node in model.graph.node if node.op_type == "MatMul"]
    before = json.loads(timing_cache or "{}")
    after = {hash_json([graph.stem, name, shapes])[:32]: 1 for name in products} | before
    integer = quantized_products(model)
    layers = [
        {"Name": name, "TacticName": "gemm_i8f32" if name in integer else "gemm_f32f32"} for name in products
    ]
    plan = model.SerializeToString(deterministic=True)
    return Compiled(plan, json.dumps({"Layers": layers}), json.dumps(after).encode(), before, after)


class RehearsalTarget(TensorRtTarget):
    def __init__(self, tritonserver):
        super().__init__(StagedServer(tritonserver))

    def missing(self):
        return []

    def compile(self, graph, shapes, timing_cache, replay):
        return compile_stand_in(graph, shapes, timing_cache, replay)


@contextmanager
def engine_in_process(folder, shape, calls=None, concurrency=2):
    """The plan engine on the stand-ins in `folder`, in process. `calls` collects (model, input shapes)."""
    layout = read_layout(folder)
    plans = {name: OnnxPlan(folder / plan.file) for name, plan in layout.plans.items()}

    def call(model, inputs):
        if calls is not None:
            calls.append((model, {name: array.shape for name, array in inputs.items()}))
        return plans[model].run(inputs)

    with closing(PlanEngine(call, layout, shape, concurrency)) as engine:
        yield engine
