"""posweep: does a positional encoding that wins on a small model still win on a large one?"""
