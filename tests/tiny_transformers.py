"""Tiny random Hugging Face models, each with the kind of tokenizer that its family has."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert")
_LETTERS = string.ascii_letters + string.digits + string.punctuation
_ROBERTA_MARKERS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def _word_piece_tokenizer(folder, family):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", *_LETTERS]
    (folder / "vocab.txt").write_text("\n".join([*pieces, *(f"##{c}" for c in _LETTERS)]))
    kind = {"distilbert": transformers.DistilBertTokenizerFast}.get(family)
    return (kind or transformers.BertTokenizerFast)(str(folder / "vocab.txt"), do_lower_case=False)


def _byte_tokenizer():
    merges = [("Ġ", "c"), ("a", "t"), ("Ġc", "at")]
    pieces = [
        *_ROBERTA_MARKERS,
        *sorted(pre_tokenizers.ByteLevel.alphabet()),
        *map("".join, merges),
    ]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return transformers.RobertaTokenizerFast(tokenizer_object=tokenizer)


def _modern_tokenizer():
    tokenizer = Tokenizer.from_str(_byte_tokenizer().backend_tokenizer.to_str())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask"],
    )


def _mpnet_tokenizer(folder):
    pieces = [*_ROBERTA_MARKERS, "[UNK]", "the", "cat", *_LETTERS, *(f"##{c}" for c in _LETTERS)]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    return transformers.MPNetTokenizerFast(str(folder / "vocab.txt"))


def _unigram_tokenizer():
    pieces = [*_ROBERTA_MARKERS, "▁", "▁the", "▁cat", *_LETTERS]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return transformers.XLMRobertaTokenizerFast(tokenizer_object=tokenizer)


def save_tiny_transformer(
    folder, family="bert", auto_class="AutoModel", tokenizer_of=None, **settings
):
    """Three layers of width 16, with weights large enough for attention to matter."""
    folder.mkdir(parents=True, exist_ok=True)
    makers = {
        "roberta": _byte_tokenizer,
        "xlm-roberta": _unigram_tokenizer,
        "modernbert": _modern_tokenizer,
        "mpnet": lambda: _mpnet_tokenizer(folder),
    }
    kind = tokenizer_of or family
    tokenizer = makers[kind]() if kind in makers else _word_piece_tokenizer(folder, kind)
    shape = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3}
    shape["hidden_dim" if family == "distilbert" else "intermediate_size"] = 32
    shape |= {"vocab_size": len(tokenizer), "max_position_embeddings": 66, "initializer_range": 0.2}
    if family == "modernbert":
        shape |= {"local_attention": 6, "global_attn_every_n_layers": 2, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(family, **(shape | settings))
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(1)
        model = getattr(transformers, auto_class).from_config(config)
        for vector in (parameter for parameter in model.parameters() if parameter.dim() == 1):
            vector += 0.1 * torch.randn_like(vector)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
