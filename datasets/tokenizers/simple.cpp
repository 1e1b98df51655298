#include "datasets/tokenizers/simple.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "datasets/utf8.h"
#include "support/errors.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::string_view kLineEnd = "<eos>";
constexpr std::string_view kUnknown = "<unk>";

class ByteTokenizer final : public Tokenizer {
 public:
  explicit ByteTokenizer(bool ends_texts) : ends_texts_(ends_texts) {
    std::iota(bytes_.begin(), bytes_.end(), '\0');
  }

  std::optional<std::uint32_t> end_of_text() const override {
    return ends_texts_ ? std::optional(0xFFU) : std::nullopt;  // which UTF-8 never has
  }

  std::string kind() const override { return ends_texts_ ? "byte-eot" : "byte"; }
  std::string saved() const override { return ""; }
  std::int64_t vocabulary_size() const override { return std::ssize(bytes_); }

  void encode_into(std::string_view text, std::vector<std::uint32_t>& ids) const override {
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    ids.insert(ids.end(), bytes, bytes + text.size());
  }

  std::string_view token_text(std::uint32_t id) const override {
    if (id == end_of_text()) {
      return "<|endoftext|>";
    }
    return id < bytes_.size() ? std::string_view(bytes_).substr(id, 1) : "";
  }

 private:
  bool ends_texts_;
  std::string bytes_ = std::string(256, '\0');
};

class CharTokenizer final : public Tokenizer {
 public:
  explicit CharTokenizer(std::string characters) : characters_(std::move(characters)) {
    repair_utf8(characters_);
    for (std::size_t place = 0; place < characters_.size();) {
      const std::size_t start = place;
      const char32_t point = next_character(characters_, place);
      ids_.resize(std::max<std::size_t>(ids_.size(), point + 1), kAbsent);
      ids_[point] = static_cast<std::uint32_t>(texts_.size());
      texts_.push_back(characters_.substr(start, place - start));
    }
  }

  std::string kind() const override { return "char"; }
  std::string saved() const override { return characters_; }
  std::int64_t vocabulary_size() const override { return std::ssize(texts_); }

  void encode_into(std::string_view text, std::vector<std::uint32_t>& ids) const override {
    for (std::size_t place = 0; place < text.size();) {
      const std::size_t start = place;
      const char32_t point = next_character(text, place);
      if (point >= ids_.size() || ids_[point] == kAbsent) {
        throw InputError("the character " + quote(text.substr(start, place - start)) +
                         " does not occur in the corpus, so the char tokenizer has no id for it");
      }
      ids.push_back(ids_[point]);
    }
  }

  std::string_view token_text(std::uint32_t id) const override {
    return id < texts_.size() ? std::string_view(texts_[id]) : "";
  }

 private:
  static constexpr std::uint32_t kAbsent = std::numeric_limits<std::uint32_t>::max();

  std::string characters_;
  std::vector<std::string> texts_;
  std::vector<std::uint32_t> ids_;  // by code point
};

/// Visits the words between ASCII white space, and kLineEnd for each line feed.
template <typename Visit>
void for_each_word(std::string_view text, const Visit& visit) {
  std::size_t start = 0;
  for (std::size_t place = 0; place <= text.size(); ++place) {
    if (place < text.size() && !is_ascii_space(text[place])) {
      continue;
    }
    if (place > start) {
      visit(text.substr(start, place - start));
    }
    if (place < text.size() && text[place] == '\n') {
      visit(kLineEnd);
    }
    start = place + 1;
  }
}

std::size_t after_last_space(std::string_view text) {
  return text.rend() - std::find_if(text.rbegin(), text.rend(), is_ascii_space);
}

class WordTokenizer final : public Tokenizer {
 public:
  explicit WordTokenizer(std::string words) : words_(std::move(words)) {
    const std::string_view lines = words_;
    for (std::size_t start = 0; start < lines.size();) {
      const std::string_view word = lines.substr(start, lines.find('\n', start) - start);
      ids_.emplace(word, texts_.size());
      texts_.push_back(word == kLineEnd ? "\n" : std::string(word) + ' ');
      start += word.size() + 1;
    }
    if (!ids_.contains(kUnknown)) {
      throw InputError("the word list lacks <unk>");
    }
    unknown_ = ids_.at(kUnknown);
  }
  WordTokenizer(const WordTokenizer&) = delete;
  WordTokenizer& operator=(const WordTokenizer&) = delete;

  std::string kind() const override { return "word"; }
  std::string saved() const override { return words_; }
  std::int64_t vocabulary_size() const override { return std::ssize(texts_); }
  std::size_t last_safe_cut(std::string_view text) const override { return after_last_space(text); }

  void encode_into(std::string_view text, std::vector<std::uint32_t>& ids) const override {
    for_each_word(text, [&](std::string_view word) {
      const auto found = ids_.find(word);
      ids.push_back(found == ids_.end() ? unknown_ : found->second);
    });
  }

  std::string_view token_text(std::uint32_t id) const override {
    return id < texts_.size() ? std::string_view(texts_[id]) : "";
  }

 private:
  std::string words_;
  std::vector<std::string> texts_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;  // keys point into words_
  std::uint32_t unknown_ = 0;
};

class NamedEndOfText final : public Tokenizer {
 public:
  NamedEndOfText(std::shared_ptr<const Tokenizer> inner, std::uint32_t id)
      : inner_(std::move(inner)), id_(id) {}

  std::optional<std::uint32_t> end_of_text() const override { return id_; }

  std::string kind() const override { return inner_->kind(); }
  std::string saved() const override { return inner_->saved(); }
  std::int64_t vocabulary_size() const override { return inner_->vocabulary_size(); }
  std::string_view token_text(std::uint32_t id) const override { return inner_->token_text(id); }
  std::size_t last_safe_cut(std::string_view text) const override {
    return inner_->last_safe_cut(text);
  }
  void encode_into(std::string_view text, std::vector<std::uint32_t>& ids) const override {
    inner_->encode_into(text, ids);
  }

 private:
  std::shared_ptr<const Tokenizer> inner_;
  std::uint32_t id_;
};

class CharVocabulary final : public VocabularyBuilder {
 public:
  std::int64_t add(std::string_view text) override {
    std::int64_t count = 0;
    for (std::size_t place = 0; place < text.size(); ++count) {
      seen_[next_character(text, place)] = true;
    }
    return count;
  }

  std::shared_ptr<const Tokenizer> finish() override {
    std::string characters;
    for (char32_t point = 0; point < kCodePoints; ++point) {
      if (seen_[point]) {
        append_character(characters, point);
      }
    }
    return char_tokenizer(std::move(characters));
  }

 private:
  std::vector<bool> seen_ = std::vector<bool>(kCodePoints);
};

class WordVocabulary final : public VocabularyBuilder {
 public:
  std::int64_t add(std::string_view text) override {
    unfinished_ += text;
    const std::size_t cut = after_last_space(unfinished_);
    std::int64_t count = 0;
    for_each_word(std::string_view(unfinished_).substr(0, cut), [&](std::string_view word) {
      ++counts_[std::string(word)];
      ++count;
    });
    unfinished_.erase(0, cut);
    if (counts_.size() > kMaxWords) {
      throw InputError("the text has over " + human_count(kMaxWords) +
                       " different words, too many for the word tokenizer; use gpt2");
    }
    return count;
  }

  std::shared_ptr<const Tokenizer> finish() override {
    add(" ");
    counts_.try_emplace(std::string(kLineEnd));
    counts_.try_emplace(std::string(kUnknown));
    std::vector<std::pair<std::int64_t, std::string_view>> order;
    order.reserve(counts_.size());
    for (const auto& [word, count] : counts_) {
      order.emplace_back(-count, word);
    }
    std::ranges::sort(order);
    std::string words;
    for (const auto& entry : order) {
      words.append(entry.second).push_back('\n');
    }
    return word_tokenizer(std::move(words));
  }

 private:
  static constexpr std::size_t kMaxWords = 2'000'000;  // bounds the memory

  std::string unfinished_;
  std::unordered_map<std::string, std::int64_t> counts_;
};

}  // namespace

std::shared_ptr<const Tokenizer> byte_tokenizer(bool ends_texts) {
  return std::make_shared<ByteTokenizer>(ends_texts);
}

std::shared_ptr<const Tokenizer> char_tokenizer(std::string characters) {
  return std::make_shared<CharTokenizer>(std::move(characters));
}

std::shared_ptr<const Tokenizer> word_tokenizer(std::string words) {
  return std::make_shared<WordTokenizer>(std::move(words));
}

std::shared_ptr<const Tokenizer> with_end_of_text(std::shared_ptr<const Tokenizer> tokenizer,
                                                  std::uint32_t id) {
  return std::make_shared<NamedEndOfText>(std::move(tokenizer), id);
}

bool has_named_end_of_text(const Tokenizer& tokenizer) {
  return dynamic_cast<const NamedEndOfText*>(&tokenizer) != nullptr;
}

std::unique_ptr<VocabularyBuilder> char_vocabulary_builder() {
  return std::make_unique<CharVocabulary>();
}

std::unique_ptr<VocabularyBuilder> word_vocabulary_builder() {
  return std::make_unique<WordVocabulary>();
}

}  // namespace posweep
