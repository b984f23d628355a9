"""Fast prediction: the recurrent engine, its kernels, matrix products, threads and devices."""
