"""Finding out which columns of a table hold the texts, the tokens and the labels."""
