import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from build_engines.tensorrt.configs import plan_model_files
from build_engines.tensorrt.plans import write_plans
from rag_generator.bundle.contract import parse_contract
from rag_generator.engines.tensorrt.layout import DECODER, ENCODER, read_layout
from rag_generator.engines.tensorrt.server import cuda_pool_bytes, server_arguments
from rag_generator.errors import BadInputError, BundleError
from tests.support.rehearsal.builder import compile_stand_in


def parsed(plans, model, name="config.pbtxt"):
    return text_format.Parse(plan_model_files(plans)[f"{model}/{name}"], model_config_pb2.ModelConfig())


@pytest.mark.parametrize("model", [ENCODER, DECODER])
def test_a_config_has_its_graphs_tensors_and_never_batches(plans, model):
    config = parsed(plans, model)
    plan = plan_model_files(plans)[f"{model}/1/{config.default_model_filename}"]
    assert (config.name, config.platform, plan.name) == (model, "tensorrt_plan", f"{model}_int8.trt")
    assert config.max_batch_size == 1 and config.WhichOneof("scheduling_choice") is None
    assert [(list(group.gpus), list(group.profile)) for group in config.instance_group] == [([0], ["0"])]
    graph = onnx.load(plan).graph
    types = {model_config_pb2.TYPE_INT32: onnx.TensorProto.INT32, model_config_pb2.TYPE_FP32: 1}
    for ours, theirs in zip([*config.input, *config.output], [*graph.input, *graph.output], strict=True):
        tensor = theirs.type.tensor_type
        assert (ours.name, types[ours.data_type]) == (theirs.name, tensor.elem_type)
        assert [1, *ours.dims] == [dim.dim_value or -1 for dim in tensor.shape.dim]


@pytest.mark.parametrize(("model", "count"), [(ENCODER, 6), (DECODER, 24)])
def test_cuda_graphs_are_off_or_for_exact_shapes_inside_the_profile(plans, model, count):
    assert not parsed(plans, model).HasField("optimization")
    config = parsed(plans, model, "configs/cuda_graphs.pbtxt")
    least, _, most = ({name: i.dims for name, i in sample.inputs.items()} for sample in config.model_warmup)
    assert config.optimization.cuda.graphs and len(config.optimization.cuda.graph_spec) == count
    for spec in config.optimization.cuda.graph_spec:
        assert spec.batch_size == 1 and not spec.HasField("graph_lower_bound")
        assert set(spec.input) == {tensor.name for tensor in config.input}
        for name, shape in spec.input.items():
            assert all(a <= b <= c for a, b, c in zip(least[name], shape.dim, most[name], strict=True))
    config.ClearField("optimization")
    assert config == parsed(plans, model)


def test_a_variable_chooses_the_configs_with_cuda_graphs(plans, monkeypatch):
    plain = server_arguments(plans)
    monkeypatch.setenv("RAG_PIPELINE_CUDA_GRAPHS", "true")
    assert server_arguments(plans) == [*plain, "--model-config-name=cuda_graphs"]
    monkeypatch.setenv("RAG_PIPELINE_CUDA_GRAPHS", "maybe")
    with pytest.raises(BadInputError, match="RAG_PIPELINE_CUDA_GRAPHS is 'maybe'"):
        server_arguments(plans)


def test_the_pool_follows_the_contract(tmp_path, tiny, plans):
    assert f"--cuda-memory-pool-byte-size=0:{64 << 20}" in server_arguments(plans)  # Triton's own default
    contract = parse_contract(
        "[limits]\nmax_input_tokens=4096\nmax_output_tokens=1024\n[generation]\nmax_tokens=999\nbeam_width=8"
    )
    write_plans(compile_stand_in, tiny, tmp_path, None, contract, None)
    position = 2 * 2 * 3 * 8 * 4  # keys and values, layers, heads, head size, bytes
    held = (32 + 8) * (4096 + 2 * 8 * 1024) * position  # rows and calls, each with the old cache and the new
    assert held < cuda_pool_bytes(read_layout(tmp_path)) < 1.05 * held


def test_a_cpu_bundle_has_no_plan_models_and_no_flags(tmp_path):
    assert plan_model_files(tmp_path) == {} and server_arguments(tmp_path) == []


def test_a_newer_layout_is_refused(tmp_path, plans):
    text = (plans / "plans.json").read_text(encoding="utf-8")
    (tmp_path / "plans.json").write_text(text.replace('_version":1', '_version":2'), encoding="utf-8")
    with pytest.raises(BundleError, match="newer release"):
        read_layout(tmp_path)
