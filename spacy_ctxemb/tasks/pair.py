"""`--task pair`: the classes of two texts together, such as a premise and a hypothesis."""

from dataclasses import replace

from ..corpora.annotations import PAIR_CLASSES
from .textcat import Classes
from .tuning import BASE_MODELS, CROSS_ENCODERS, MUON, Tuning, top_half_trained


class PairClasses(Classes):
    """Scored and shown as the classes of one text are."""

    name, annotation, template = "pair", PAIR_CLASSES, "pair"
    has_encoder, can_continue = True, False

    recipe = replace(MUON, steps=1500, words=600_000, batch_words=1500, rate=0.001)
    # The transformer is trained too, which takes about three passes.
    _fine_tuning = replace(recipe, steps=2160, batch_words=800, locked_dropout=0.1)
    balanced = Tuning(_fine_tuning, top_half_trained(CROSS_ENCODERS, 0.15), ("charcnn",))
    accurate = Tuning(_fine_tuning, top_half_trained(BASE_MODELS, 0.06), ("flair", "charcnn"))
    fast = Tuning()


TASK = PairClasses()
