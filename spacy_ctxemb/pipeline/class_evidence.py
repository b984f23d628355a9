"""What a classifier learns before its first update, from examples, class names and raw text.

The frozen vectors of a sample decide which of two models suits the data, and where the prototypes
of `TextPrototypes` start. The names and the surest raw texts then join the batches of training.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from spacy.language import Language
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.util import minibatch
from spacy.vocab import Vocab

from ..errors import CtxembError, warn
from ..io.extras import Tensor, torch
from ..io.terminal import progress_bar
from ..layers.bridge import concatenate, gradients, on_host
from ..layers.heads.classifier import Classifier, ClassifierOptions, word_readers
from ..layers.options import options_of
from ..layers.shim import network_of
from ..predict.classifiers import SCALE
from ..predict.packing import up_to
from ..text.class_phrases import class_phrases
from ..training.calibration import familiarity_percentiles
from ..training.prototypes import (
    cluster,
    common_part,
    explained_share,
    left_out_cosines,
    names_agree,
    propagate,
    unit_rows,
)

# The models are compared on a quarter of the words, within these bounds.
_COMPARED_SHARE, _COMPARED_WORDS = 0.25, (15_000, 80_000)
# Below this many texts in the largest class, a comparison would be noise, and prototypes win it.
_LEAST_TO_COMPARE = 20
# The first model gains from fine-tuning, so the other must explain more by this factor.
_CLEARLY_MORE = 1.08
_SAMPLE_WORDS, _PLACING_WORDS, _RAW_WORDS = 3000, 30_000, 200_000
# The share of the raw texts that training uses.
_SURE_SHARE = 0.8
# A text is nearer to a class's examples than to its name. A class that has only a name is given
# back this share of the difference, and then what training will take from it: every example pushes
# its prototype away.
_NAME_ALLOWANCE, _LOST_IN_TRAINING = 0.75, 0.1
# When a trained class is moved, what it has learned counts as this many texts.
_OLD_PROTOTYPE_TEXTS = 20
# With several labels per text and no examples: the usual cosine of a text to an unrelated name,
# and how much higher it is to a fitting one.
_UNRELATED, _RELATED_GAIN = 0.1, 0.4


@dataclass
class ClassEvidence:
    """What is known of the classes besides the labelled texts.

    descriptions: by class name, and empty for a class that has none. It may name further classes.
    raw_docs: unlabelled texts of the same kind. progress: whether to show a bar for long work.
    """

    descriptions: Mapping[str, str] = field(default_factory=dict)
    raw_docs: Sequence[Doc] = ()
    progress: bool = False

    def check_needs_no_prototypes(self, labels: Sequence[str], data: "Labelled") -> None:
        """Say what a model without prototypes cannot use."""
        for label, has_text in zip(labels, data.truths.any(dim=0).tolist(), strict=True):
            if label in self.descriptions and not has_text:
                raise CtxembError(
                    f"The class {label!r} has no examples, and this model cannot learn from a "
                    "name. Choose --preset balanced or accurate."
                )
        if self.raw_docs:
            warn(
                "The raw text is not used, since only a model over a sentence encoder learns "
                "from it."
            )


@dataclass
class Labelled:
    """Docs with their gold values, as (Docs, labels)."""

    docs: list[Doc]
    truths: Tensor

    def at(self, rows: Sequence[int]) -> "Labelled":
        """The Docs with these numbers."""
        return Labelled([self.docs[row] for row in rows], self.truths[list(rows)])

    def even_sample(self, words: float) -> "Labelled":
        """About that many words, from each class in turn. Every class has at least one text."""
        is_member = self.truths >= 0.5
        rarest = (is_member / is_member.sum(dim=0).clamp(min=1)).max(dim=1)
        classes = defaultdict(list)
        for row, number in enumerate(rarest.indices.where(rarest.values > 0, -1).tolist()):
            classes[number].append(row)
        for own in classes.values():
            random.Random(0).shuffle(own)
        turns = ([r for r in turn if r is not None] for turn in zip_longest(*classes.values()))
        taken = up_to(turns, words, lambda rows: sum(len(self.docs[row]) for row in rows))
        return self.at(list(chain.from_iterable(taken)))


class Extras:
    """Docs that join the batches of training: `rate` of them for each labelled text."""

    def __init__(self, pool: Labelled, rate: float) -> None:
        self._pool, self._rate = pool, rate
        self._owed = 0.0
        self._waiting: list[int] = []

    def draw(self, batch_size: int) -> Labelled:
        """Those for the next batch. Each comes once before any comes again."""
        self._owed += self._rate * batch_size
        count, self._owed = int(self._owed), self._owed % 1
        while len(self._waiting) < count:
            self._waiting += random.sample(range(len(self._pool.docs)), len(self._pool.docs))
        rows, self._waiting = self._waiting[:count], self._waiting[count:]
        return self._pool.at(rows)


@dataclass
class Reading:
    """How a component reads Docs outside of an update. nlp: its pipeline, if that is known."""

    vocab: Vocab
    nlp: Language | None
    component: str
    progress: bool = False

    def make_doc(self, text: str) -> Doc:
        """Tokenise a text."""
        return self.nlp.make_doc(text) if self.nlp else Doc(self.vocab, text.split())

    def batches(self, docs: Sequence[Doc]) -> Iterable[list[Doc]]:
        """The Docs as the components before this one leave them."""
        title = "Embedding" if self.progress else None
        stream: Iterable[Doc] = progress_bar(title, docs, unit=" texts")
        if self.nlp and self.component in (names := self.nlp.pipe_names)[1:]:
            later = names[names.index(self.component) :]
            stream = self.nlp.pipe((doc.copy() for doc in stream), disable=later)
        yield from minibatch(stream, 256)  # type: ignore[no-untyped-call]

    def means(self, model: Classifier, docs: Sequence[Doc]) -> Tensor:
        """The mean of each Doc's word vectors, as (Docs, width) on the CPU."""
        readers = (reader for batch in self.batches(docs) for reader in word_readers(model, batch))
        with gradients(False):
            return torch.from_numpy(on_host(concatenate([each.means() for each in readers], 0)))


def is_clearly_better(model: Classifier, usual: Classifier, data: Labelled, how: Reading) -> bool:
    """Whether a new model's vectors tell the classes apart better than the usual model's.

    It is initialised, unless there are too few texts for a model that learns from nothing else.
    """
    sizes = data.truths.sum(dim=0)
    if sizes.min() == 0 or sizes.max() < _LEAST_TO_COMPARE:
        return False
    model.initialize(X=data.even_sample(_SAMPLE_WORDS).docs, Y=model.ops.alloc2f(1, len(sizes)))
    least, most = _COMPARED_WORDS
    sample = data.even_sample(min(max(_COMPARED_SHARE * sum(map(len, data.docs)), least), most))
    own, others = (
        explained_share(how.means(m, sample.docs), sample.truths) for m in (model, usual)
    )
    return own > _CLEARLY_MORE * others


def place_classes(
    model: Classifier, labels: Sequence[str], data: Labelled, evidence: ClassEvidence, how: Reading
) -> tuple[list[Extras], list[float]]:
    """Set the prototypes of a new model.

    Returns what is to join the batches, and the percentiles of the familiarity of unseen texts.
    """
    module, sample = network_of(model, is_train=True), data.even_sample(_PLACING_WORDS)
    is_exclusive = options_of(model, ClassifierOptions).exclusive_classes
    filled = (doc for doc in evidence.raw_docs if not all(token.is_space for token in doc))
    names, raw_docs = _names(labels, data, evidence, how), list(up_to(filled, _RAW_WORDS))
    groups = sample.docs, names.docs, raw_docs
    means = how.means(model, list(chain(*groups)))
    # Names alone are too few, and too unlike the texts, to show what those have in common.
    centre = common_part(means) if sample.docs or raw_docs else torch.zeros(means.shape[1])
    texts, named, raw = torch.split(unit_rows(means - centre), list(map(len, groups)))

    to_names = texts @ unit_rows(names.truths.T @ named).T
    has_name, has_texts = names.truths.any(dim=0), sample.truths.any(dim=0)
    if not names_agree(to_names[:, has_name], sample.truths[:, has_name]):
        rows = names.truths[:, ~has_texts].any(dim=1).nonzero()[:, 0].tolist()
        names, named = names.at(rows), named[rows]
    sums = sample.truths.T @ texts + names.truths.T @ named
    cosines = left_out_cosines(texts, sample.truths, sums)
    prototypes, bias = unit_rows(sums), torch.zeros(len(labels))
    extras = [Extras(names, min(len(names.docs) / max(len(data.docs), 1), 1.0))]

    if not is_exclusive:
        bias = -_boundaries(cosines, sample.truths, raw @ prototypes.T)
    elif raw_docs:
        # Groups of raw texts place a class better than its name does, but worse than examples.
        chances = cluster(raw, prototypes) * ~has_texts
        sums = sums + chances.T @ raw
        cosines = left_out_cosines(
            torch.cat([texts, raw]), torch.cat([sample.truths, chances]), sums
        )
        prototypes = unit_rows(sums)
        if sample.docs:
            known = torch.cat([texts, named, prototypes])
            truths = torch.cat([sample.truths, names.truths, torch.eye(len(labels))])
            extras.append(Extras(_surest(raw_docs, propagate(known, truths, raw)), 1.0))
    elif (is_named := (sample.truths >= 0.5) & has_name).any():
        gain = (cosines - to_names)[is_named].mean().clamp(min=0)
        bias = (_NAME_ALLOWANCE * gain + _LOST_IN_TRAINING) * ~has_texts

    # A listener has vectors only for the batch that the whole pipeline is given.
    if any(isinstance(layer, Tok2VecListener) for layer in model.walk()):
        extras = []
    module.centre.copy_(centre)
    module.prototypes.data.copy_(prototypes)
    module.bias.data.copy_(SCALE * bias)
    familiarity = (cosines + bias).amax(dim=1).sort().values.numpy()
    # Below what few texts can show, the least familiar of them is the guess.
    return extras, familiarity_percentiles(familiarity, familiarity[:1].tolist())


def move_classes(
    model: Classifier, data: Labelled, is_new: Tensor, typical: float | None, how: Reading
) -> None:
    """In a trained model, place the new classes, and move old ones towards their texts in `data`.

    Nothing else changes, so a class without texts keeps all that is not nearer to one of these.
    is_new: (labels,). typical: the median familiarity of the old classes' texts, if it is known.
    """
    module, sample = network_of(model, is_train=True), data.even_sample(_PLACING_WORDS)
    device, truths = module.bias.device, sample.truths
    texts = module.directions(how.means(model, sample.docs).to(device)).cpu()
    known = _OLD_PROTOTYPE_TEXTS * unit_rows(module.prototypes.data.cpu()) * ~is_new[:, None]
    sums = known + truths.T @ texts
    cosines = left_out_cosines(texts, truths, sums)
    if options_of(model, ClassifierOptions).exclusive_classes:
        # A mean of texts is nearer to all texts than a trained prototype is, and would take over.
        own = cosines.where(truths >= 0.5, torch.nan).nanmedian(dim=0).values
        bias = torch.zeros_like(own) if typical is None else (typical - own).clamp(max=0)
    else:
        bias = -_boundaries(cosines, truths, cosines[:0])
    moved = (truths >= 0.5).any(dim=0)
    module.prototypes.data[moved] = unit_rows(sums[moved]).to(device)
    module.bias.data[moved] = SCALE * bias[moved].to(device)
    module.ngrams.output.bias.data[is_new] = 0.0


def _names(
    labels: Sequence[str], data: Labelled, evidence: ClassEvidence, how: Reading
) -> Labelled:
    """The classes' names and descriptions as texts. A class needs one of them, or examples."""
    phrases = class_phrases(labels, evidence.descriptions)
    truths = torch.eye(len(labels))[[number for number, _ in phrases]]
    is_known = (data.truths.any(dim=0) | truths.any(dim=0)).tolist()
    unknown = [label for label, known in zip(labels, is_known, strict=True) if not known]
    if len(unknown) == len(labels) or set(unknown) & set(evidence.descriptions):
        raise CtxembError(
            f"The class {unknown[0]!r} has no examples, and its name does not say what it is. "
            "Give it a description, or label some texts of it."
        )
    return Labelled([how.make_doc(phrase) for _, phrase in phrases], truths)


def _boundaries(cosines: Tensor, truths: Tensor, of_raw: Tensor) -> Tensor:
    """For each label, the cosine halfway between the texts that have it and those that do not."""
    weights = torch.cat([1 - truths, torch.ones_like(of_raw)])
    total = (weights * torch.cat([cosines, of_raw])).sum(dim=0)
    # One made-up text on each side decides where there are no real ones.
    without = (total + _UNRELATED) / (weights.sum(dim=0) + 1)
    having = ((truths * cosines).sum(dim=0) + without + _RELATED_GAIN) / (truths.sum(dim=0) + 1)
    return (without + having) / 2


def _surest(docs: list[Doc], chances: Tensor) -> Labelled:
    """The raw texts whose best class is furthest ahead. Most texts of no class are left out so."""
    best, second = chances.topk(2).values.unbind(dim=1)
    rows = (best - second).argsort(descending=True)[: math.ceil(_SURE_SHARE * len(docs))]
    return Labelled(docs, torch.nn.functional.normalize(chances.square(), p=1)).at(rows.tolist())
