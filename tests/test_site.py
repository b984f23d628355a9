"""The site lists every page and every public function. `make docs` checks the rest of it."""

import re

import spacy_ctxemb

from .helpers import ROOT


def test_the_navigation_and_the_readme_have_every_page():
    pages = {page.name for page in (ROOT / "docs").glob("*.md")}
    for index in ("mkdocs.yml", "README.md"):
        assert set(re.findall(r"docs/([\w-]+\.md)", (ROOT / index).read_text())) == pages


def test_the_reference_has_every_name_of_the_package():
    reference = (ROOT / "docs" / "reference.md").read_text()
    listed = re.findall(r"^::: spacy_ctxemb\.(\w+)$", reference, re.MULTILINE)
    assert sorted(listed) == sorted(spacy_ctxemb.__all__)
