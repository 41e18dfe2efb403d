"""Judges what TensorRT built: which products really run in INT8, and whether a replay kept its tactics."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from rag_generator.errors import BundleError

Layer = Mapping[str, Any]

_INT8_KERNEL = re.compile(r"(?<![a-z0-9])(i8|int8|imma)")
_FLOAT_KERNEL = re.compile(r"gem[mv]x?_(f16|bf16|f32|tf32)|[sh]gemm")
_MULSUM = "mulsum"  # a generated kernel that multiplies and sums by itself, and does not say in which type


def audit_precision(
    plan: str, inspection: str, products: Mapping[str, str], one_row: Collection[str] = ()
) -> list[str]:
    """Fail unless the inspector's JSON shows each of `products` (ONNX node -> weight) running in INT8.

    The nodes in `one_row` may run as a mulsum kernel instead. Returns the weights of those that do.
    """
    layers = _layers(plan, inspection)
    failures, summed = [], []
    for node, weight in products.items():
        # Fusion renames layers, but keeps the ONNX nodes' names in Name or Metadata.
        mention = re.compile(rf"{re.escape(node)}(?!\d)")
        homes = [layer for layer in layers if mention.search(f"{layer.get('Name')} {layer.get('Metadata')}")]
        # Beside an INT8 matrix kernel, a mulsum is the next product, which has absorbed this one's scaling.
        is_summed = any(_MULSUM in _kernel(home) for home in homes) and not any(map(_multiplies_int8, homes))
        is_allowed = node in one_row if is_summed else any(map(_runs_in_int8, homes))
        if not homes:
            failures.append(f"{weight} is in no layer that the inspector lists")
        elif not is_allowed or any(map(_multiplies_floats, homes)):
            failures.append(f"{weight} runs as {' and '.join(map(_describe, homes))}")
        elif is_summed:
            summed.append(weight)
    if failures:
        raise BundleError(
            f"{len(failures)} of the {len(products)} INT8 products in {plan} fell back to float or cannot be "
            f"traced: {'; '.join(failures[:3])}. Build on a GPU with INT8 tensor cores (compute capability "
            "7.5 or later), or ask for --precision fp32."
        )
    return summed


def audit_replay(plan: str, before: Mapping[str, int], after: Mapping[str, int]) -> None:
    """Compare a timing cache's key -> tactic maps. TensorRT's own miss flag has let misses through."""
    missed = sorted(after.keys() - before.keys())
    changed = sorted(key for key in before if after.get(key) != before[key])
    if not before:
        problem = "holds no tactics"
    elif missed or changed:
        problem = f"lacked {len(missed)} tactics and changed {len(changed)} (first: {(missed + changed)[0]})"
    else:
        return
    raise BundleError(
        f"The timing cache {problem} while building {plan}. A cache fits one model, contract, GPU and "
        "TensorRT version: use the timing.cache of such a bundle, or leave out --timing-cache to record anew."
    )


def _layers(plan: str, inspection: str) -> list[Layer]:
    try:
        layers = json.loads(inspection, strict=False)["Layers"]
    except (ValueError, KeyError, TypeError):
        layers = None
    if not isinstance(layers, list) or not all(isinstance(layer, dict) for layer in layers):
        raise BundleError(
            f"TensorRT's inspector gave no layer details for {plan}, so its precision cannot be audited. "
            "Build with the TensorRT of this release's GPU image."
        )
    return layers


def _kernel(layer: Layer) -> str:
    return str(layer.get("TacticName", "")).lower()


def _input_types(layer: Layer) -> str:
    types = (tensor.get("Datatype") or tensor.get("Format/Datatype") for tensor in layer.get("Inputs", ()))
    return ", ".join(map(str, types))


def _runs_in_int8(layer: Layer) -> bool:
    return bool(_INT8_KERNEL.search(_kernel(layer))) or "int8" in _input_types(layer).lower()


def _is_gemm(layer: Layer) -> bool:
    return str(layer.get("LayerType")).lower() == "gemm"  # its kernel's name may tell nothing


def _multiplies_int8(layer: Layer) -> bool:
    return bool(_INT8_KERNEL.search(_kernel(layer))) or (_is_gemm(layer) and _runs_in_int8(layer))


def _multiplies_floats(layer: Layer) -> bool:
    return bool(_FLOAT_KERNEL.search(_kernel(layer))) or (_is_gemm(layer) and not _runs_in_int8(layer))


def _describe(layer: Layer) -> str:
    return f"{_kernel(layer) or '?'} on {_input_types(layer) or '?'}"
