#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "datasets/corpus.h"
#include "datasets/download/source_file.h"
#include "datasets/formats/documents.h"
#include "datasets/prepare/tokenizer_choice.h"
#include "support/config.h"

namespace posweep {

/// Everything that decides a corpus's tokens.
struct CorpusSpec {
  std::string name;
  Location where;
  PerSplit<std::vector<SourceFile>> files;
  TokenizerChoice tokenizer;
  ReadOptions reading;
  std::optional<double> valid_fraction;
  std::optional<std::int64_t> valid_tokens;
  std::optional<std::int64_t> max_tokens;
  std::optional<std::int64_t> vocabulary_size;  // where it is not the tokenizer's
  bool keep_downloads = true;
  bool drops_copies = false;              // of held-out text, from the training data
  bool subsets_known = false;             // whether the names to exclude were checked beforehand
  PerSplit<std::int64_t> expected_lines;  // the published count of each split's lines, or 0
  std::int64_t expected_vocabulary = 0;   // an estimate, for tokenizers that are learnt

  /// The most tokens that are read from a split's files.
  std::int64_t token_limit(Split split) const;
  /// How many of the training files' `tokens` go to validation.
  std::int64_t held_out(std::int64_t tokens) const;
  std::int64_t source_bytes() const;
  /// Whether a download is tokenized as it arrives, so that it can stop at the limit.
  bool streams(const SourceFile& file, Split split) const;
  /// Estimates a split's tokens from the sizes and names of its files.
  std::int64_t estimated_tokens(Split split) const;
  /// Estimates the disk space for the tokens and for the downloads that are still to come.
  std::int64_t estimated_bytes(std::int64_t vocabulary) const;
  /// Names the prepared folder: a hash of the files and of each setting that changes the tokens.
  std::string key() const;
  [[noreturn]] void reject(const std::string& problem) const;
};

}  // namespace posweep
