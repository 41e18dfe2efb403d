"""Judges what TensorRT built: which products really run in INT8, and whether a replay kept its tactics."""

import json
import re
from collections.abc import Mapping
from typing import Any

from generator.errors import BundleError

Layer = Mapping[str, Any]

_INT8_KERNEL = re.compile(r"(?<![a-z0-9])(i8|int8|imma)")
# A library kernel on float operands, or a generated one that multiplies and sums by itself.
_FLOAT_KERNEL = re.compile(r"gem[mv]x?_(f16|bf16|f32|tf32)|[sh]gemm|mulsum")


def audit_precision(plan: str, inspection: str, products: Mapping[str, str]) -> None:
    """Fail unless the inspector's JSON shows each of `products` (ONNX node -> weight) running in INT8."""
    layers = _layers(plan, inspection)
    failures = []
    for node, weight in products.items():
        # Fusion renames layers, but keeps the ONNX nodes' names in Name or Metadata.
        mention = re.compile(rf"{re.escape(node)}(?!\d)")
        homes = [layer for layer in layers if mention.search(f"{layer.get('Name')} {layer.get('Metadata')}")]
        if not homes:
            failures.append(f"{weight} is in no layer that the inspector lists")
        elif not any(map(_runs_in_int8, homes)) or any(_FLOAT_KERNEL.search(_kernel(home)) for home in homes):
            failures.append(f"{weight} runs as {' and '.join(_kernel(home) or '?' for home in homes)}")
    if failures:
        raise BundleError(
            f"{len(failures)} of the {len(products)} INT8 products in {plan} fell back to float or cannot be "
            f"traced: {'; '.join(failures[:3])}. Build on a GPU with INT8 tensor cores (compute capability "
            "7.5 or later), or ask for --precision fp32."
        )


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


def _runs_in_int8(layer: Layer) -> bool:
    types = (
        f"{tensor.get('Format/Datatype')} {tensor.get('Datatype')}" for tensor in layer.get("Inputs", ())
    )
    return bool(_INT8_KERNEL.search(_kernel(layer))) or any("int8" in text.lower() for text in types)
