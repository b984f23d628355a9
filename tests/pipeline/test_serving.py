"""The manual's server, run for real on loopback."""

import gc
import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer

import pytest
import spacy

from ..helpers import ENTITIES, ROOT, arch, entity_examples, fit, stacked, tagger_config

CLIENTS, REQUESTS, NEW_WORDS = 8, 24, 20


@pytest.fixture
def served(lm_path, tmp_path, monkeypatch):
    """The server's port, and the pipeline behind it."""
    nlp = spacy.blank("en")
    embed = stacked(lm=arch("Flair", source=lm_path), chars=arch("CharCNN", width=16))
    nlp.add_pipe("ctxemb_tagger", config=tagger_config(embed))
    fit(nlp, entity_examples(nlp), steps=20)
    (tmp_path / "out").mkdir()
    nlp.to_disk(tmp_path / "out" / "model-best")
    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs" / "deploying.md").read_text().split("## Serve it")[1].split("\n## ")[0]
    names = {"spacy": spacy, "__name__": "manual"}
    exec("".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL)), names)
    names["Handler"].log_message = lambda *_: None
    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", CLIENTS)
    with ThreadingHTTPServer(("127.0.0.1", 0), names["Handler"]) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port, names["nlp"]
        server.shutdown()


def test_eight_clients_get_right_answers_and_memory_stays_flat(served):
    port, nlp = served

    def ask(number):
        connection = HTTPConnection("127.0.0.1", port, timeout=120)
        noise = " ".join(f"w{number}x{word}" for word in range(NEW_WORDS))
        connection.request("POST", "/", json.dumps([ENTITIES[1][0], noise]))
        found = json.load(connection.getresponse())[0]
        connection.close()
        return [(text, label) for text, label, _ in found]

    sizes = []
    for first in range(0, 3 * REQUESTS, REQUESTS):
        with ThreadPoolExecutor(CLIENTS) as clients:
            answers = list(clients.map(ask, range(first, first + REQUESTS)))
        assert answers == [[("Bob", "PER"), ("Oslo", "LOC")]] * REQUESTS
        gc.collect()
        sizes.append((len(nlp.vocab.strings), len(list(nlp.vocab)), sys.getallocatedblocks()))
    assert sizes[0][:2] == sizes[2][:2]
    # Keeping anything for each new word would take at least one block of memory for each.
    assert sizes[2][2] - sizes[1][2] < REQUESTS * NEW_WORDS / 2
