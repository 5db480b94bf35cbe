"""Results as figures, HTML and files. Computes no statistics."""
