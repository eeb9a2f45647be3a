"""Readers of image data. `options.DATASETS` names them."""
