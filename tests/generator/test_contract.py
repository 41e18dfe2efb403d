import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_generator.bundle.contract import (
    PRESETS,
    _toml_value,
    load_preset,
    parse_contract,
    parse_stored_contract,
    preset_text,
)
from rag_generator.bundle.frozen import frozen_values
from rag_generator.errors import BadInputError


def test_omitted_keys_take_the_direct_values():
    contract = parse_contract("[generation]\nmax_tokens = 7")
    assert contract.generation.max_tokens == 7
    assert contract.prompt == load_preset("direct").prompt
    assert (contract.extraction.pick, contract.extraction.require_delimiter) == ("first", False)


@pytest.mark.parametrize("name", PRESETS)
def test_the_stored_form_has_every_key_and_reads_back(name):
    contract = load_preset(name)
    assert tomllib.loads(contract.to_toml()) == contract.to_dict()
    assert parse_contract(contract.to_toml()) == contract


@given(st.text())
def test_any_text_survives_being_stored(text):
    assert tomllib.loads(f"key = {_toml_value([text])}") == {"key": [text]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[generation]\nmax_token = 5", "Did you mean max_tokens under [generation]?"),
        ("[limits]\ntemplate = 'x'", "Did you mean template under [prompt]?"),
        ("[extraction]\ndelimeters = []", "Did you mean delimiters under [extraction]?"),
        ("max_tokens = 5", "Did you mean max_tokens under [generation]?"),
        ("[generaton]", "Did you mean [generation]?"),
        ("[generation]\nmax_tokens = 0", "generation.max_tokens is 0"),
        ("[generation]\nmax_tokens = '5'", "generation.max_tokens is '5'"),
        ("[generation]\nmax_tokens = 999", "above limits.max_output_tokens = 256"),
        ("[generation]\ntemperature = 1\nbeam_width = 2", "sampling excludes beams"),
        ("[generation]\ntemperature = nan", "generation.temperature"),
        ("[prompt]\ntemplate = '{question}'", "{context} 0 times"),
        ("[extraction]\npick = 'best'", "'best'"),
        ("[limits]\nmax_stops = 1001", "1000"),
        ("[prompt]\n\ntemplate = ", "not valid TOML"),
    ],
)
def test_a_wrong_contract_is_explained(text, message):
    with pytest.raises(BadInputError) as refusal:
        parse_contract(text, "mine.toml")
    assert message in str(refusal.value)
    assert "mine.toml" in str(refusal.value)


def test_a_new_default_changes_no_stored_bundle(monkeypatch):
    stored = load_preset("direct").to_toml().replace("max_tokens = 64\n", "")
    before = parse_stored_contract(stored, "stored")
    changed = preset_text("direct").replace("max_tokens = 64", "max_tokens = 9")
    monkeypatch.setattr("rag_generator.bundle.contract.preset_text", lambda name: changed)
    assert parse_contract(stored).generation.max_tokens == 9
    assert parse_stored_contract(stored, "stored") == before


def test_every_key_has_a_frozen_value_and_today_it_is_the_default():
    assert parse_stored_contract("", "stored") == load_preset("direct")
    assert load_preset("direct").to_dict() == frozen_values("first")
