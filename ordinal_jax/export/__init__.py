"""A model as a file that runs without morf-jax: ONNX, JAX and the calculator."""
