"""Looking into a space of word vectors: neighbours, benchmarks, bias and plots."""
