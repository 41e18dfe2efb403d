import os

import pytest

from rag_pipeline.launcher.log import is_noise
from rag_pipeline.launcher.process import ServerProcess

PROGRESS = r'I1229 03:29:41.750000 41 server.cc:343] "Timeout 30: \"toy\" is live"'


@pytest.mark.parametrize("own", ['{"level": "warning", "event": "golden_logits"}\n', "finalized\n", ""])
def test_a_models_line_is_shown_when_it_lands_before_the_end_of_tritons(own):
    process, lines = ServerProcess(), []
    try:
        process.start(["printf", "%s%s\n", PROGRESS, own], os.environ, lines.append)
        assert process.exit_status(wait=60) == 0
    finally:
        process.close()
    assert lines[0] == f"{PROGRESS}\n"
    assert "".join(line for line in lines if not is_noise(line)) == own
