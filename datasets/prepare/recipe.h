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
struct Recipe {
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
  bool subsets_known = false;             // whether the names to exclude were checked beforehand
  PerSplit<std::int64_t> expected_lines;  // where a split's text is known to have so many; else 0
  std::int64_t expected_vocabulary = 0;   // for estimates, where the text decides it

  /// The most tokens that are read from a split's files.
  std::int64_t token_limit(Split split) const;
  /// How many of the training files' `tokens` go to validation.
  std::int64_t held_out(std::int64_t tokens) const;
  std::int64_t source_bytes() const;
  /// Whether a download is tokenized as it arrives, so that it can stop at the limit.
  bool streams(const SourceFile& file, Split split) const;
  /// From the files' sizes and names alone.
  std::int64_t estimated_tokens(Split split) const;
  /// Of disk, for the tokens and for the downloads that are still to come.
  std::int64_t estimated_bytes(std::int64_t vocabulary) const;
  /// A hash that changes with any of the above that matters, and with any file.
  std::string key() const;
  [[noreturn]] void reject(const std::string& problem) const;
};

}  // namespace posweep
