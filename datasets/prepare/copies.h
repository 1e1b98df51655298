#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "datasets/corpus.h"

namespace posweep {

/// A polynomial hash of a text without its white space. The hashes of parts add up to that of the
/// whole, so it depends neither on line ends nor on how the text was cut into tokens.
struct TextHash {
  std::uint64_t value = 0;  // 0 for a blank text
  std::uint64_t factor = 1;
  std::int64_t size = 0;

  void append(const TextHash& next) {
    value = (value * next.factor) + next.value;
    factor *= next.factor;
    size += next.size;
  }
};

/// Each id's hash. The end-of-text token is blank. Without a tokenizer, an id is one symbol.
std::vector<TextHash> token_hashes(const Corpus& corpus);

/// An entry of the list that a TokenWriter keeps beside its tokens, for the search for copies.
struct ListedDocument {
  std::int64_t end = 0;  // in tokens; it may lie beyond a token limit
  std::uint64_t hash = 0;
  std::int32_t is_record = 0;  // If not, it is running text, which may hold many documents.
  std::int32_t separated = 0;  // whether its last token is a separator that the writer added
};

struct DroppedCopies {
  std::int64_t documents = 0;
  std::int64_t passages = 0;
  std::int64_t tokens = 0;
  bool nothing_else = false;  // whether all of the training data was held-out text
};

/// Takes copies of held-out text out of the training split. That split's last `tail` tokens are
/// held out too, and stay. `lists` has each split's ListedDocuments.
///
/// If there are copies, the split gets new tokens and marks: in memory if `folder` is empty, and
/// else in that folder, which is then made. Memory grows only with the held-out text.
DroppedCopies drop_copies(Corpus& corpus, std::int64_t tail, const PerSplit<SharedBytes>& lists,
                          const std::filesystem::path& folder);

}  // namespace posweep
