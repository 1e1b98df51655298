# Six encodings on a ladder of sizes, for a few GPUs. `posweep plan` gives its cost.
name: wikitext-ladder
datasets: wikitext-103
seq_lens: [256, 1024]
sizes:
  - 1m
  - {name: 10m, train: {lr: 6e-4}}
  - {name: 125m, train: {lr: 3e-4}, parallel: {ranks_per_run: 4}}
encodings: [none, learned, sinusoidal, alibi, t5, rope]
seeds: [1, 2, 3]
train: {tokens: 500M, batch_tokens: 65536, lr: 1e-3, precision: bf16}
report: {baseline: rope}
