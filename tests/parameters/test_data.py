import json

import pytest
import yaml
from pydantic import ValidationError

from abtails.parameters.data import DataParameters, FilterParameters


def parse(text):
    return DataParameters(**yaml.safe_load(text))


def test_a_dump_round_trips():
    parameters = parse(
        "{control: 0, holdbacks: {7: [2024-01-01, 2024-12-31]},"
        " lower_is_better: [1, latency], exclude_dates: [[2024-01-01, '2024-01-31']],"
        " filters: {preset: bing, since: 2023-05-01, keep: {tier: 2}}}"
    )
    assert (parameters.control, parameters.lower_is_better) == (["0"], ["1", "latency"])
    assert DataParameters(**json.loads(json.dumps(parameters.model_dump(mode="json")))) == parameters


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("control: off", "in quotes"),
        ("filters: {keep: {market: [NO]}}", "in quotes"),
        ("columns: {efect: lift}", "nearest is 'effect'"),
        ("columns: {lift: effect}", "write `effect: lift`"),
        ("exclude_dates: [2024-01-01, 2024-01-31]", "its own brackets"),
        ("exclude_dates: [[2024-02-01, 2024-01-31]]", "ends before it starts"),
        ("filters: {since: 0}", "write a date"),
        ("filters: {min_days: 9, max_days: 3}", "above `max_days`"),
        ("filters: {min_days: .inf}", "finite"),
        ("filters: {min_day: 3}", "min_day"),
        ("control: {first: true}", "otherwise: first"),
        ("holdbacks: {h: 2024}", "EXPERIMENT"),
        ("holdbacks: {h: [2024-02-01, 2024-01-01]}", "ends before it starts"),
        ("confidence_level: 95", "less than 1"),
        ("encoding: klingon", "not an encoding"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValidationError, match=message):
        parse(text)


def test_given_keys_override_the_preset():
    filters = FilterParameters(preset="bing", min_days=0, single_treatment=False).resolved(has_triggered=False)
    assert (filters.min_days, filters.max_days, filters.min_users, filters.single_treatment) == (
        0,
        28,
        1e6,
        False,
    )


@pytest.mark.parametrize("model", [DataParameters, FilterParameters])
def test_every_key_is_described(model):
    assert all(field.description.endswith(".") for field in model.model_fields.values())
