#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datasets/download/source_file.h"
#include "datasets/tokenizers/simple.h"
#include "support/config.h"

namespace posweep {

inline constexpr std::int64_t kGpt2Vocabulary = 50'257;

/// Checks the value of `tokenizer`, and gives it with names in lower case and paths absolute.
Config resolve_tokenizer(const Config& given, const std::filesystem::path& base);

struct TokenizerChoice {
  std::string kind;               // as Tokenizer::kind(), or "none"
  std::vector<SourceFile> files;  // a tokenizer.json, or a vocabulary and its merges
  /// The dataset's key: `usual`, `declared`, an id or a token's text.
  Config end_of_text = Config::text("usual");

  /// Takes resolve_tokenizer's result. A copy of GPT-2's file in `folder` saves its download.
  static TokenizerChoice find(const Config& resolved, const std::filesystem::path& folder = {});

  /// Null except for `char` and `word`, whose vocabulary is learnt from the text.
  std::unique_ptr<VocabularyBuilder> vocabulary_builder() const;
  /// Loads any other tokenizer, and may download it. Null for `none`.
  std::shared_ptr<const Tokenizer> load() const;

  /// The id or text that `end_of_text` stands for. Empty where it names no token.
  std::string named_end_of_text() const;
  /// That token's id, if it is to be used. `tokenizer` may be null, and `ids` is how many there
  /// are.
  std::optional<std::uint32_t> end_of_text_id(const Tokenizer* tokenizer, std::int64_t ids) const;
};

}  // namespace posweep
