"""What `fit` and `load` are made of: settings, the pipeline, run folders and stored models."""
