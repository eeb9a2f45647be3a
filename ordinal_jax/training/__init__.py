"""The one epoch loop, for images and tables alike."""
