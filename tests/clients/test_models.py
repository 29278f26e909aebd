from openai import OpenAI

from tiny_models import MODELS


def test_the_list_has_the_names_given_at_the_start(client: OpenAI) -> None:
    assert [model.id for model in client.models.list()] == MODELS


def test_each_model_is_found_by_its_id(client: OpenAI) -> None:
    assert [client.models.retrieve(name) for name in MODELS] == client.models.list().data
