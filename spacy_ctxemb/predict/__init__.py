"""Each network's forward pass for a CPU, in NumPy and ONNX Runtime."""
