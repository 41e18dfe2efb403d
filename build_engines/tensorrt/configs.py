"""The two plan models' folders, written from a bundle's layout. Needs no GPU, so `pull` uses it too."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rag_generator.engines.tensorrt.layout import (
    LAYOUT_FILE,
    Plan,
    PlanLayout,
    PlanTensor,
    Sizes,
    read_layout,
)
from rag_generator.engines.tensorrt.server import CUDA_GRAPHS_CONFIG, required_arguments

_TYPES = {"int32": "TYPE_INT32", "float32": "TYPE_FP32"}
_INSTANCES = 2  # one row's kernels run while another's inputs are copied


def plan_model_files(bundle_folder: Path) -> dict[str, bytes | Path]:
    """Path in the repository -> its bytes, or the bundle's file to link. Empty for a CPU bundle."""
    if not (bundle_folder / LAYOUT_FILE).exists():
        return {}
    layout = read_layout(bundle_folder)
    files: dict[str, bytes | Path] = {}
    for model, plan in layout.plans.items():
        files[f"{model}/config.pbtxt"] = plan_config(layout, model).encode()
        files[f"{model}/configs/{CUDA_GRAPHS_CONFIG}.pbtxt"] = plan_config(layout, model, True).encode()
        files[f"{model}/1/{plan.file}"] = bundle_folder / plan.file
    return files


def plan_config(layout: PlanLayout, model: str, cuda_graphs: bool = False) -> str:
    from google.protobuf import text_format
    from tritonclient.grpc import model_config_pb2  # slow to import, and a CPU build has no use for it

    lines = [*_lines(layout, model), *(_cuda_graph_lines(layout, model) if cuda_graphs else ())]
    text = "\n".join(lines) + "\n"
    text_format.Parse(text, model_config_pb2.ModelConfig())
    return text


def _lines(layout: PlanLayout, model: str) -> Iterator[str]:
    plan = layout.plans[model]
    yield f"# Generated from the bundle's {LAYOUT_FILE}. `rag-pipeline build` and `pull` overwrite it."
    yield f"# Start tritonserver with {' '.join(required_arguments(layout))}, as `rag-pipeline serve` does."
    yield f'name: "{model}"'
    yield 'platform: "tensorrt_plan"'
    yield f'default_model_filename: "{plan.file}"'
    yield "# One row a call. Batching rows would let an answer depend on its neighbours."
    yield "max_batch_size: 1"
    for kind, tensors in (("input", plan.inputs), ("output", plan.outputs)):
        for tensor in tensors:
            dims = _list(-1 if isinstance(dim, str) else dim for dim in tensor.dims[1:])
            yield f'{kind} {{ name: "{tensor.name}" data_type: {_TYPES[tensor.dtype]} dims: {dims} }}'
    yield f'instance_group {{ count: {_INSTANCES} kind: KIND_GPU gpus: [0] profile: ["0"] }}'
    for point, sizes in layout.shapes.profile().items():
        yield f'model_warmup {{\n  name: "{point}"\n  batch_size: 1'
        yield from (f"  {_zeros(tensor, sizes)}" for tensor in plan.inputs)
        yield "}"


def _cuda_graph_lines(layout: PlanLayout, model: str) -> Iterator[str]:
    plan = layout.plans[model]
    yield "# Exact shapes only: a graph_lower_bound would run a larger graph over uninitialised padding."
    yield "optimization { cuda {\n  graphs: true"
    yield from dict.fromkeys(f"  {_graph_spec(plan, sizes)}" for sizes in layout.shapes.usual())
    yield "} }"


def _zeros(tensor: PlanTensor, sizes: Sizes) -> str:
    value = f"data_type: {_TYPES[tensor.dtype]} dims: {_list(tensor.shape(sizes)[1:])} zero_data: true"
    return f'inputs {{ key: "{tensor.name}" value {{ {value} }} }}'


def _graph_spec(plan: Plan, sizes: Sizes) -> str:
    shapes = plan.input_shapes(sizes).items()
    inputs = (f'input {{ key: "{name}" value {{ dim: {_list(shape[1:])} }} }}' for name, shape in shapes)
    return f"graph_spec {{ batch_size: 1 {' '.join(inputs)} }}"


def _list(numbers: Iterable[int]) -> str:
    return str(list(numbers))
