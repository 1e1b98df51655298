#include "datasets/memory.h"

#include <algorithm>
#include <stdexcept>

#include "datasets/corpus.h"

namespace posweep {

std::shared_ptr<const Dataset> dataset_from_tokens(std::int64_t vocabulary_size,
                                                   std::vector<std::uint32_t> train,
                                                   std::vector<std::uint32_t> valid,
                                                   std::shared_ptr<const Tokenizer> tokenizer) {
  const std::int64_t train_count = std::ssize(train);
  const std::int64_t valid_count = std::ssize(valid);
  std::vector<std::uint32_t> ids = std::move(train);
  std::ranges::move(valid, std::back_inserter(ids));
  if (std::ranges::any_of(ids, [&](std::uint32_t id) { return id >= vocabulary_size; })) {
    throw std::invalid_argument("a token id is beyond the vocabulary");
  }
  const SharedBytes tokens = SharedBytes::own(pack_tokens(ids, token_width(vocabulary_size)));
  Corpus corpus{.vocabulary_size = vocabulary_size};
  corpus.tokenizer = std::move(tokenizer);
  corpus.splits[Split::train] = {.tokens = tokens, .count = train_count};
  corpus.splits[Split::valid] = {.tokens = tokens, .first = train_count, .count = valid_count};
  corpus.compute_fingerprints();
  return dataset_from_corpus(std::move(corpus));
}

}  // namespace posweep
