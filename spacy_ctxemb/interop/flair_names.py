"""Where the models lie that Flair 0.15.1 knows by name, such as `news-forward` and `ner`."""

from ..predict.flair import DIRECTIONS

_LMS = "https://flair.informatik.hu-berlin.de/resources/embeddings/flair"
_TAGGERS = "https://nlp.informatik.hu-berlin.de/resources/models"
_HIPE = "https://files.ifi.uzh.ch/cl/siclemat/impresso/clef-hipe-2020/flair"
_MALAYALAM = (
    "https://raw.githubusercontent.com/qburst/models-repository/master/FlairMalayalamModels"
)
_OPUS_LANGUAGES = "ar bg cs da fa fi he hi hr id it nl no sl sv ta"

# A star stands for `forward` or `backward`.
_LM_PAIRS = {
    **{f"{lang}-*": f"{_LMS}/lm-{lang}-opus-large-*-v0.1.pt" for lang in _OPUS_LANGUAGES.split()},
    "multi-*": f"{_LMS}/lm-jw300-*-v0.1.pt",
    "multi-v0-*": f"{_LMS}/lm-multi-*-v0.1.pt",
    "multi-*-fast": f"{_LMS}/lm-multi-*-fast-v0.1.pt",
    "en-*": f"{_LMS}/news-*-0.4.1.pt",
    "en-*-fast": f"{_LMS}/lm-news-english-*-1024-v0.2rc.pt",
    "news-*": f"{_LMS}/news-*-0.4.1.pt",
    "news-*-fast": f"{_LMS}/lm-news-english-*-1024-v0.2rc.pt",
    "mix-*": f"{_LMS}/lm-mix-english-*-v0.2rc.pt",
    "bg-*-fast": f"{_LMS}/lm-bg-small-*-v0.1.pt",
    "cs-v0-*": f"{_LMS}/lm-cs-large-*-v0.1.pt",
    "de-*": f"{_LMS}/lm-mix-german-*-v0.2rc.pt",
    "de-historic-ha-*": f"{_LMS}/lm-historic-hamburger-anzeiger-*-v0.1.pt",
    "de-historic-wz-*": f"{_LMS}/lm-historic-wiener-zeitung-*-v0.1.pt",
    "de-historic-rw-*": f"{_LMS}/redewiedergabe_lm_*.pt",
    "es-*": f"{_LMS}/lm-es-*.pt",
    "es-*-fast": f"{_LMS}/lm-es-*-fast.pt",
    "eu-*": f"{_LMS}/lm-eu-opus-large-*-v0.2.pt",
    "eu-v1-*": f"{_LMS}/lm-eu-opus-large-*-v0.1.pt",
    "eu-v0-*": f"{_LMS}/lm-eu-large-*-v0.1.pt",
    "fr-*": f"{_LMS}/lm-fr-charlm-*.pt",
    "ja-*": f"{_LMS}/japanese-*.pt",
    "ml-*": f"{_MALAYALAM}/ml-*.pt",
    "nl-v0-*": f"{_LMS}/lm-nl-large-*-v0.1.pt",
    "pl-*": f"{_LMS}/lm-polish-*-v0.2.pt",
    "pl-opus-*": f"{_LMS}/lm-pl-opus-large-*-v0.1.pt",
    "pt-*": f"{_LMS}/lm-pt-*.pt",
    "pubmed-*": f"{_LMS}/pubmed-*.pt",
    "sl-v0-*": f"{_LMS}/lm-sl-large-*-v0.1.pt",
    "sv-v0-*": f"{_LMS}/lm-sv-large-*-v0.1.pt",
    "es-clinical-*": f"{_LMS}/es-clinical-*.pt",
    "de-impresso-hipe-v1-*": f"{_HIPE}/de-hipe-flair-v1-*/best-lm.pt",
    "en-impresso-hipe-v1-*": f"{_HIPE}/en-flair-v1-*/best-lm.pt",
    "fr-impresso-hipe-v1-*": f"{_HIPE}/fr-hipe-flair-v1-*/best-lm.pt",
    "uk-*": "https://huggingface.co/dchaplinsky/flair-uk-*/resolve/main/best-lm.pt",
}
LANGUAGE_MODELS = {
    **{
        name.replace("*", direction): address.replace("*", direction)
        for name, address in _LM_PAIRS.items()
        for direction in DIRECTIONS
    },
    "pubmed-2015-forward": f"{_LMS}/pubmed-2015-fw-lm.pt",
    "pubmed-2015-backward": f"{_LMS}/pubmed-2015-bw-lm.pt",
    "am-forward": "http://ltdata1.informatik.uni-hamburg.de/amharic/models/flair//best-lm.pt",
}
# Flair also takes these languages by their English names, as in `german-forward`.
_LANGUAGE_NAMES = {
    "arabic": "ar",
    "basque": "eu",
    "bulgarian": "bg",
    "croatian": "hr",
    "czech": "cs",
    "danish": "da",
    "dutch": "nl",
    "farsi": "fa",
    "persian": "fa",
    "finnish": "fi",
    "french": "fr",
    "german": "de",
    "hebrew": "he",
    "hindi": "hi",
    "indonesian": "id",
    "italian": "it",
    "japanese": "ja",
    "polish": "pl",
    "portuguese": "pt",
    "slovenian": "sl",
    "spanish": "es",
    "swedish": "sv",
}
LANGUAGE_MODELS |= {
    language + name.removeprefix(code): address
    for language, code in _LANGUAGE_NAMES.items()
    for name, address in LANGUAGE_MODELS.items()
    if name.startswith(f"{code}-")
}

TAGGERS = {
    "ner": "hf://flair/ner-english",
    "ner-fast": "hf://flair/ner-english-fast",
    "ner-ontonotes": "hf://flair/ner-english-ontonotes",
    "ner-ontonotes-fast": "hf://flair/ner-english-ontonotes-fast",
    "ner-large": "hf://flair/ner-english-large",
    "ner-ontonotes-large": "hf://flair/ner-english-ontonotes-large",
    "de-ner-large": "hf://flair/ner-german-large",
    "nl-ner-large": "hf://flair/ner-dutch-large",
    "es-ner-large": "hf://flair/ner-spanish-large",
    "ner-multi": "hf://flair/ner-multi",
    "multi-ner": "hf://flair/ner-multi",
    "ner-multi-fast": "hf://flair/ner-multi-fast",
    "upos": "hf://flair/upos-english",
    "upos-fast": "hf://flair/upos-english-fast",
    "pos": "hf://flair/pos-english",
    "pos-fast": "hf://flair/pos-english-fast",
    "pos-multi": "hf://flair/upos-multi",
    "multi-pos": "hf://flair/upos-multi",
    "pos-multi-fast": "hf://flair/upos-multi-fast",
    "multi-pos-fast": "hf://flair/upos-multi-fast",
    "frame": "hf://flair/frame-english",
    "frame-fast": "hf://flair/frame-english-fast",
    "chunk": "hf://flair/chunk-english",
    "chunk-fast": "hf://flair/chunk-english-fast",
    "da-ner": "hf://flair/ner-danish",
    "de-ner": "hf://flair/ner-german",
    "de-ler": "hf://flair/ner-german-legal",
    "de-ner-legal": "hf://flair/ner-german-legal",
    "fr-ner": "hf://flair/ner-french",
    "nl-ner": "hf://flair/ner-dutch",
    "ner-ukrainian": "hf://dchaplinsky/flair-uk-ner",
    "pos-ukrainian": "hf://dchaplinsky/flair-uk-pos",
    "de-historic-direct": "hf://aehrm/redewiedergabe-direct",
    "de-historic-indirect": "hf://aehrm/redewiedergabe-indirect",
    "de-historic-reported": "hf://aehrm/redewiedergabe-reported",
    "de-historic-free-indirect": "hf://aehrm/redewiedergabe-freeindirect",
    "ner-pooled": f"{_TAGGERS}/ner-pooled/en-ner-conll03-pooled-v0.5.pt",
    "frame-large": f"{_TAGGERS}/frame-large/frame-large.pt",
    "da-pos": f"{_TAGGERS}/da-pos/da-pos-v0.1.pt",
    "de-pos": f"{_TAGGERS}/de-pos/de-pos-ud-hdt-v0.5.pt",
    "de-pos-tweets": f"{_TAGGERS}/de-pos-tweets/de-pos-twitter-v0.1.pt",
    "de-ner-germeval": f"{_TAGGERS}/de-ner-germeval/de-ner-germeval-0.4.1.pt",
    "ar-ner": f"{_TAGGERS}/arabic/ar-ner.pt",
    "ar-pos": f"{_TAGGERS}/arabic/ar-pos.pt",
    "nl-ner-rnn": f"{_TAGGERS}/nl-ner-rnn/nl-ner-conll02-v0.14.0.pt",
    "ml-pos": f"{_MALAYALAM}/malayalam-xpos-model.pt",
    "ml-upos": f"{_MALAYALAM}/malayalam-upos-model.pt",
    "pt-pos-clinical": f"{_TAGGERS}/pt-pos-clinical/pucpr-flair-clinical-pos-tagging-best-model.pt",
    "negation-speculation": f"{_TAGGERS}/negation-speculation-v14/negation-speculation-v0.14.0.pt",
    **{
        f"hunflair-{kind}": f"{_TAGGERS}/hunflair_allcorpus_models/huner-{kind}/hunflair-{kind}.pt"
        for kind in ("cellline", "chemical", "disease", "gene", "species")
    },
}

FLAIR_NAMES = LANGUAGE_MODELS | TAGGERS
