import numpy as np
import pytest
import spacy

from spacy_ctxemb.layers.embed.transformer import build_transformer

from ...tiny_transformers import save_tiny_transformer

ENGLISH = spacy.blank("en")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its only whole words are "the" and "cat". Any other is spelled letter by letter."""
    return save_tiny_transformer(tmp_path_factory.mktemp("model"))


def embed(folder, text, **settings):
    model = build_transformer(folder, **settings).initialize()
    return model.predict([ENGLISH("Other Text here"), ENGLISH(text)])[1]


@pytest.mark.parametrize("depth", [0, 2])
def test_capitals_are_read_in_the_usual_case(folder, depth):
    expected = embed(folder, "the cat", depth=depth)
    restored = embed(folder, "THE CAT", depth=depth, restore_case=True)
    np.testing.assert_allclose(restored, expected, atol=1e-5)
    assert not np.allclose(embed(folder, "THE CAT", depth=depth), expected, atol=1e-2)


def test_a_capital_that_may_mark_a_name_is_kept(folder):
    restored = embed(folder, "the Cat", restore_case=True)
    np.testing.assert_allclose(restored, embed(folder, "the Cat"), atol=1e-5)
