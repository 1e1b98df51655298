"""A second implementation of posweep's model and training step, in ordinary PyTorch."""
