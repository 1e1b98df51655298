#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "datasets/checksums.h"
#include "datasets/dataset.h"
#include "datasets/shared_bytes.h"

namespace posweep {

inline constexpr std::array kSplits = {Split::train, Split::valid, Split::test};

template <typename Value>
struct PerSplit {
  std::array<Value, kSplits.size()> values{};

  Value& operator[](Split split) { return values[static_cast<std::size_t>(split)]; }
  const Value& operator[](Split split) const { return values[static_cast<std::size_t>(split)]; }
};

/// Bytes a stored id: the fewest of 1, 2 and 4 that hold the vocabulary.
int token_width(std::int64_t vocabulary_size);
std::string pack_tokens(std::span<const std::uint32_t> ids, int width);

/// A stored subset mark is a uint64: the first token of a stretch, shifted left by this much, plus
/// the stretch's subset.
inline constexpr unsigned kSubsetBits = 16;
std::string subset_mark(std::int64_t place, int subset);

/// A range of a stream of tokens. A held-out part shares its stream with the training part.
struct CorpusSplit {
  SharedBytes tokens;
  SharedBytes subset_marks;
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::string fingerprint;
  bool cut_short = false;
  Checksums checksums;  // of `tokens`, where they were not checked whole
};

/// Tokenized text.
struct Corpus {
  std::int64_t vocabulary_size = 0;
  std::shared_ptr<const Tokenizer> tokenizer;  // may be null
  std::vector<std::string> subset_names;
  PerSplit<CorpusSplit> splits;
  std::optional<std::uint32_t> named_end_of_text;  // where it is not the tokenizer's usual one

  /// Makes this id end documents, for the tokenizer too.
  void name_end_of_text(std::uint32_t id);
  std::optional<std::uint32_t> end_of_text() const;

  /// Places count from the split's start. Tokens that fail their checksums are an InputError.
  void read(Split split, std::int64_t place, std::span<std::int64_t> ids) const;
  /// Calls `visit(begin, end, subset)` for each stretch of one subset within [begin, end).
  void for_each_stretch(Split split, std::int64_t begin, std::int64_t end,
                        const std::function<void(std::int64_t, std::int64_t, int)>& visit) const;
  /// These two read every token.
  std::string fingerprint_of(Split split) const;
  void compute_fingerprints();
};

std::shared_ptr<const Dataset> dataset_from_corpus(Corpus corpus);

}  // namespace posweep
