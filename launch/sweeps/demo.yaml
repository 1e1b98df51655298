# What `posweep demo` runs. The corpus is built into the program: the manual that CMake installs
# (Copyright Kitware, Inc. and contributors, BSD 3-Clause licence).
name: demo
datasets:
  - {name: cmake-manual, files: cmake-manual.txt, tokenizer: char}
seq_lens: 64
sizes:
  - {name: 13k, layers: 1, width: 32, heads: 2}
  - {name: 57k, layers: 2, width: 48, heads: 3}
  - {name: 150k, layers: 3, width: 64, heads: 4}
encodings: [none, learned, alibi, rope]
seeds: [1, 2, 3]
tune_at: {size: 13k} # each encoding gets its own rate, which muP carries to the other sizes
train: {steps: 1000, batch_tokens: 1024, lr: auto, parametrization: mup}
eval: {every: 200, max_tokens: 32768, curve_tokens: 4096, length_multiples: [4]}
