"""The site lists every page and every public function. `make docs` checks the rest of it."""

import json
import re

from .helpers import ROOT


def test_the_navigation_has_every_page():
    listed = re.findall(r": docs/(.*\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_the_api_page_has_every_public_function():
    names = json.loads((ROOT / "tests" / "public_names.json").read_bytes())
    functions = {name for name in names if name.startswith("spacy_ctxemb.")}
    listed = re.findall(r"^::: (.*)", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert functions
    assert functions - set(listed) == set()
