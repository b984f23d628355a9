"""The scorer of `ctxemb_srl`: precision, recall and F1 of the arguments, in all and by role."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from spacy.scorer import PRFScore
from spacy.tokens import Doc
from spacy.training import Example

from ..text.frames import SRL_KEY, group_frames


def score_frames(examples: Iterable[Example], **_: Any) -> dict[str, Any]:
    """An argument is right if its predicate, extent and role are. Predicates earn nothing."""
    total, by_role = PRFScore(), defaultdict[str, PRFScore](PRFScore)
    for example in examples:
        if SRL_KEY in example.reference.spans:
            found, gold = _arguments(example.predicted), _arguments(example.reference)
            total.score_set(found, gold)
            for role in {argument[0] for argument in found | gold}:
                by_role[role].score_set(*({a for a in s if a[0] == role} for s in (found, gold)))
    if not by_role:
        return dict.fromkeys(("srl_p", "srl_r", "srl_f", "srl_per_type"))
    scores = {f"srl_{name}": value for name, value in total.to_dict().items()}
    return {**scores, "srl_per_type": {role: by_role[role].to_dict() for role in sorted(by_role)}}


def _arguments(doc: Doc) -> set[tuple[str, int, int, int]]:
    return {
        (argument.label_, frame.predicate.start_char, argument.start_char, argument.end_char)
        for frame in group_frames(doc.spans.get(SRL_KEY, ()))
        for argument in frame.arguments
    }
