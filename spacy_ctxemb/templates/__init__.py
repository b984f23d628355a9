"""`ctxemb init-config` as a function."""

from collections.abc import Sequence

from ..errors import CtxembError, check_choice
from ..tasks import TASKS, get_task
from ..tasks.tagging import Tagging
from .plan import Base, Plan


def make_config(
    task: str = "ner",
    *,
    lang: str | None = None,
    embeddings: Sequence[str] | None = None,
    base: str | None = None,
    lm: str | Sequence[str] = (),
    encoder: str = "bilstm",
    multilabel: bool = False,
    continue_training: bool = False,
    transfer: str | None = None,
    joint: str | None = None,
    preset: str | None = None,
    words: int | None = None,
    gazetteer: bool = False,
    transformer: str | None = None,
    gpu: bool = False,
) -> str:
    """The text of a config for `spacy train`. The arguments are the command's options.

    lang: by default that of `base`, or en. lm: a Flair source, an ELMo source, or one of each.
    words: the size of the training data, which the number of steps then follows.
    gazetteer: add a layer that consults a word list, whose file is `paths.patterns`.
    transformer: takes the place of the preset's. The preset is then `balanced` by default.
    gpu: the config is for a GPU, on which a preset may train more.
    """
    row = get_task(task)
    if continue_training and base is None:
        raise CtxembError("--continue needs the pipeline to train further, as --base.")
    changes_layers = lm or embeddings or preset or gazetteer or transformer or encoder != "bilstm"
    if continue_training and changes_layers:
        raise CtxembError(
            "--continue keeps the model, so leave out --preset, --lm, --embeddings and --encoder, "
            "and --gazetteer and --transformer."
        )
    if encoder != "bilstm" and not row.has_encoder:
        raise CtxembError(f"--task {task} has no encoder, so leave out --encoder.")
    if transfer or joint:
        row.require("--transfer and --joint are for", lambda each: isinstance(each, Tagging))
    if sum(map(bool, (base, transfer, joint))) > 1:
        raise CtxembError("Give only one of --base, --transfer and --joint.")
    if transfer:
        check_choice("--transfer", transfer, ("tuned", "frozen"))
    if joint:
        others = [name for name in TASKS if name != task and isinstance(get_task(name), Tagging)]
        check_choice("--joint", joint, others)
    return Plan(
        row,
        preset or ("balanced" if transformer else None),
        lang,
        None if base is None else Base(base),
        continues=continue_training,
        embeddings=embeddings,
        lm=[lm] if isinstance(lm, str) else lm,
        encoder=encoder,
        transformer=transformer,
        gazetteer=gazetteer,
        expects_vectors=True,
        multilabel=multilabel,
        transfer=transfer,
        joint=get_task(joint) if joint else None,
        words=words,
        gpu=gpu,
    ).text()
