#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "datasets/corpus.h"
#include "datasets/formats/documents.h"
#include "support/config.h"

namespace posweep {

/// A file on disk, or one to download.
struct SourceFile {
  std::filesystem::path path;  // for a download, only its name
  std::string url;
  std::int64_t bytes = 0;  // of a download: an estimate
  std::string sha256;      // empty where none is known
};

struct TokenizerChoice {
  std::string kind;               // as Tokenizer::kind(); empty for none
  std::vector<SourceFile> files;  // a tokenizer.json, or a vocabulary and its merges
};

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
  std::optional<std::int64_t> vocabulary_size;  // of ready-made tokens
  bool keep_downloads = true;

  /// The most tokens that are read from a split's files.
  std::int64_t token_limit(Split split) const;
  /// How many of the training files' `tokens` go to validation.
  std::int64_t held_out(std::int64_t tokens) const;
  std::int64_t source_bytes() const;
  /// A hash that changes with any of the above that matters, and with any file.
  std::string key() const;
  [[noreturn]] void refuse(const std::string& problem) const;
};

}  // namespace posweep
