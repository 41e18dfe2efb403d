import pytest

from rag_generator.request import OPTIONS, Options
from scripts.write_configs import CONFIGS, written


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.parent.name)
def test_the_committed_configs_hold_the_table(config):
    assert "# begin" in written(config)
    assert config.read_text(encoding="utf-8") == written(config), "run `make configs`"


def test_the_clients_keywords_are_the_tables_options():
    assert list(Options.__annotations__) == list(OPTIONS)
