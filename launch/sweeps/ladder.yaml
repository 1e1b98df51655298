# From Patil's size to 1.3b on both corpora. For a cluster; NOT RUN at full size.
# On WikiText-103 this budget is some twenty epochs, so watch the train-validation gap.
name: ladder
datasets:
  - {name: wikitext-103, model: {dropout: 0.1}}
  - {name: pile, max_tokens: 3B, valid_tokens: 2.6M}
seq_lens: 1024
sizes:
  - {name: patil, layers: 3, width: 192, heads: 4, train: {lr: 3e-3}}
  - {name: 10m, train: {lr: 2e-3}}
  - {name: 125m, train: {lr: 6e-4}, parallel: {ranks_per_run: 4}}
  - {name: 350m, train: {lr: 3e-4}, parallel: {ranks_per_run: 8}}
  - {name: 1.3b, train: {lr: 2e-4}, parallel: {ranks_per_run: 8, shard_optimizer: true}}
encodings: [none, learned, sinusoidal, alibi, rope]
train: {tokens: 2.5B, batch_tokens: 262144, precision: bf16}
eval: {curve_tokens: 262144}
report: {baseline: rope, headline: {dataset: pile}}
