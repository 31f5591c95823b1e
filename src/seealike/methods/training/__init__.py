"""One training loop, which knows nothing of images, and the sources and variations it takes."""
