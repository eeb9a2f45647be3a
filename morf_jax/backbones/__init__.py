"""Convolutional backbones. Their parameters are named as in torchvision and timm."""
