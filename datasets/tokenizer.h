#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace posweep {

constexpr bool is_ascii_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// Text to ids and back. Every method may be called from several threads at once.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// "byte", "byte-eot", "char", "word" or "bpe".
  virtual std::string kind() const = 0;
  /// What load_tokenizer needs; for "bpe", a Hugging Face tokenizer.json.
  virtual std::string saved() const = 0;

  virtual std::int64_t vocabulary_size() const = 0;
  /// The id that separates documents, where there is one.
  virtual std::optional<std::uint32_t> end_of_text() const { return std::nullopt; }

  /// Appends the ids of `text`, which is valid UTF-8. A character that has no id is an InputError.
  virtual void encode_into(std::string_view text, std::vector<std::uint32_t>& ids) const = 0;
  /// Bytes that need not be whole characters; empty for an id beyond the vocabulary.
  virtual std::string_view token_text(std::uint32_t id) const = 0;
  /// A late place where `text` can be cut without changing its ids, whatever follows it; else 0.
  virtual std::size_t last_safe_cut(std::string_view text) const { return text.size(); }

  /// These two replace invalid UTF-8 with U+FFFD.
  std::vector<std::uint32_t> encode(std::string_view text) const;
  std::string decode(std::span<const std::uint32_t> ids) const;
};

/// From a tokenizer's kind() and saved().
std::shared_ptr<const Tokenizer> load_tokenizer(std::string_view kind, const std::string& saved);

}  // namespace posweep
