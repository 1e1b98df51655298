# What `posweep demo` runs. The corpus is built into the program: the manual that CMake installs
# (Copyright Kitware, Inc. and contributors, BSD 3-Clause licence).
name: demo
datasets:
  - {name: cmake-manual, files: cmake-manual.txt, tokenizer: char}
seq_lens: 32
sizes:
  - {name: 13k, layers: 1, width: 32, heads: 2}
  - {name: 57k, layers: 2, width: 48, heads: 3}
  - {name: 150k, layers: 3, width: 64, heads: 4}
encodings: [none, learned, alibi, rope]
train: {steps: 800, batch_tokens: 512} # The rate and each main setting are tuned by default.
eval: {every: 200, max_tokens: 16384, curve_tokens: 2048, length_multiples: [4]}
