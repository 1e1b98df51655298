#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "datasets/tokenizer.h"

namespace posweep {

std::shared_ptr<const Tokenizer> byte_tokenizer(bool ends_texts = false);
/// `characters` holds each character once, in the order of the ids.
std::shared_ptr<const Tokenizer> char_tokenizer(std::string characters);
/// `words` holds a word a line, in the order of the ids, with <eos> and <unk> among them.
std::shared_ptr<const Tokenizer> word_tokenizer(std::string words);

/// The same tokenizer with another end-of-text token, which its saved() does not hold.
std::shared_ptr<const Tokenizer> with_end_of_text(std::shared_ptr<const Tokenizer> tokenizer,
                                                  std::uint32_t id);
/// Whether with_end_of_text made it.
bool has_named_end_of_text(const Tokenizer& tokenizer);

/// Makes a tokenizer from the text that it is shown.
class VocabularyBuilder {
 public:
  virtual ~VocabularyBuilder() = default;

  /// Takes whole characters, and returns how many tokens they complete.
  virtual std::int64_t add(std::string_view text) = 0;
  virtual std::shared_ptr<const Tokenizer> finish() = 0;
};

/// Ids follow the order of the code points.
std::unique_ptr<VocabularyBuilder> char_vocabulary_builder();
/// Ids go from the most frequent word to the rarest, as an adaptive softmax needs.
std::unique_ptr<VocabularyBuilder> word_vocabulary_builder();

}  // namespace posweep
