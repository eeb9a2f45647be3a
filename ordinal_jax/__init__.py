"""What the image and the table methods share: labels, metrics, splits, training and storage."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
