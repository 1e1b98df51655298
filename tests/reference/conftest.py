"""Lets the libraries that we compare with load on any torch that posweep supports."""

import torch

# x-transformers and DeBERTa compile helpers with TorchScript, which torch 2.16 does not have.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function
