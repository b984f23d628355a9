"""The other spelling of a word, for the layers that look a word up in both letter cases."""


def in_other_case(word: str) -> str:
    """People write names in lower case, and common words with capitals or as hashtags.

    Saved models depend on this rule.
    """
    bare = word.lstrip("#@") or word
    return bare.title() if word.islower() else bare.lower()
