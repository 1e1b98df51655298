# Does the order of Patil's four encodings, and of none, hold over ten times the parameters?
# About two hours on two cores; docs/reproductions.md has a run of it on a sample of Pile documents.
# Fixed before that run: heads of width 16, a rate of 0.3 / width, and the default headline and margin.
name: small-ladder
datasets:
  - {name: pile-bytes, type: pile, tokenizer: byte, max_tokens: 38M, valid_tokens: 500k}
  - {name: wikitext-2, type: wikitext-2-word, tokenizer: byte}
seq_lens: [128, 512]
sizes:
  - {name: 57k, layers: 2, width: 48, heads: 3, train: {lr: 6.2e-3}}
  - {name: 150k, layers: 3, width: 64, heads: 4, train: {lr: 4.7e-3}}
  - {name: 595k, layers: 3, width: 128, heads: 8, train: {lr: 2.3e-3}}
encodings: [none, learned, sinusoidal, alibi, rope]
seeds: [1, 2, 3, 4, 5]
exclude: # the second length and the second corpus are tried apart, at the smallest size
  - {size: [150k, 595k], seq_len: 512}
  - {size: [150k, 595k], dataset: wikitext-2}
  - {seq_len: 512, dataset: wikitext-2}
train: {steps: 2000, batch_tokens: 2048}
eval: {max_tokens: 500k, curve_tokens: 8192}
