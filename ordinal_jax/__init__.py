"""Ordinal regression from your own data: `fit` trains a model, `load` opens one, and `compare` scores two."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
