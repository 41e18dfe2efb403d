"""Writes the tensors of rag_generator/request.py between `# begin` and `# end` in each config.pbtxt."""

import re
from pathlib import Path

from rag_generator.request import INPUTS, OUTPUTS

CONFIGS = sorted(Path(__file__).parents[1].glob("model_repository/*/config.pbtxt"))
_TYPES = {"object": "STRING", "float32": "FP32"}
_BLOCK = re.compile(
    r"^( *)# begin (inputs|outputs|input_map|output_map)\n.*?^ *# end\n", re.DOTALL | re.MULTILINE
)


def _line(kind: str, name: str) -> str:
    if kind.endswith("_map"):
        return f'{kind} {{ key: "{name}" value: "{name}" }}'
    dtype, width, _ = (INPUTS | OUTPUTS)[name]
    optional = " optional: true" if kind == "inputs" and name != "text_input" else ""
    return (
        f'{{ name: "{name}" data_type: TYPE_{_TYPES.get(dtype, dtype.upper())} dims: [ {width} ]{optional} }}'
    )


def _block(found: re.Match[str]) -> str:
    indent, kind = found.groups()
    lines = [_line(kind, name) for name in (INPUTS if kind.startswith("input") else OUTPUTS)]
    body = ("\n" if kind.endswith("_map") else ",\n").join(indent + line for line in lines)
    return f"{indent}# begin {kind}\n{body}\n{indent}# end\n"


def written(config: Path) -> str:
    return _BLOCK.sub(_block, config.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for path in CONFIGS:
        path.write_text(written(path), encoding="utf-8")
