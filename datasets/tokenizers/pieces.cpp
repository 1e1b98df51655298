#include "datasets/tokenizers/pieces.h"

#include <algorithm>
#include <array>
#include <utility>

#include "datasets/tokenizers/unicode.h"
#include "datasets/utf8.h"
#include "support/text.h"

namespace posweep {
namespace {

using enum CharacterClass;

// clang-format off
constexpr auto kRegexes = std::to_array<std::pair<PiecePattern, std::string_view>>({
    {PiecePattern::gpt2,
     R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"},
    {PiecePattern::llama3,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {PiecePattern::qwen2,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {PiecePattern::qwen3_5,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
     R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"}});
// clang-format on

/// Moves `place` past the character.
template <bool MarksAreLetters = false>
inline CharacterClass next_class(std::string_view text, std::size_t& place) {
  const auto byte = static_cast<unsigned char>(text[place]);
  if (byte < kAsciiClasses.size()) {
    ++place;
    return kAsciiClasses[byte];
  }
  const char32_t point = next_character(text, place);
  return MarksAreLetters && is_mark(point) ? letter : character_class(point);
}

/// The size of the 's, 'll or such that `rest` starts with, else 0.
std::size_t contraction_size(std::string_view rest) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (rest.starts_with(ending)) {
      return ending.size();
    }
  }
  return 0;
}

std::size_t gpt2_piece_end(std::string_view text, std::size_t start) {
  if (text[start] == '\'') {
    if (const std::size_t size = contraction_size(text.substr(start))) {
      return start + size;
    }
  }
  // A leading space joins whatever follows it.
  std::size_t last = start + (text[start] == ' ' && start + 1 < text.size() ? 1 : 0);
  std::size_t end = last;
  const CharacterClass kind = next_class(text, end);
  for (std::size_t next = end; end < text.size() && next_class(text, next) == kind; end = next) {
    last = end;
  }
  // White space leaves its last character to the piece that follows.
  return kind == space && end < text.size() && last > start ? last : end;
}

/// Returns the offset after at most `most` further characters of one class.
template <bool MarksAreLetters>
std::size_t run_end(std::string_view text, std::size_t end, CharacterClass kind,
                    std::size_t most = std::string::npos) {
  for (std::size_t next = end;
       most > 0 && end < text.size() && next_class<MarksAreLetters>(text, next) == kind; --most) {
    end = next;
  }
  return end;
}

template <bool MarksAreLetters>
std::size_t llama3_piece_end(std::string_view text, std::size_t start, std::size_t most_digits) {
  const char first = text[start];
  if (first == '\'') {
    const std::string folded = lowercase(text.substr(start, 3));
    // The long s is the one letter beyond ASCII that folds to any of these.
    if (const std::size_t size = folded == "'\u017F" ? folded.size() : contraction_size(folded)) {
      return start + size;
    }
  }
  std::size_t end = start;
  const CharacterClass kind = next_class<MarksAreLetters>(text, end);
  if (kind == number) {
    return run_end<MarksAreLetters>(text, end, number, most_digits - 1);
  }
  // Any one character but a line end joins the letters that follow it.
  if (first != '\r' && first != '\n') {
    const std::size_t letters = run_end<MarksAreLetters>(text, end, letter);
    if (kind == letter || letters > end) {
      return letters;
    }
  }
  if (kind == other || first == ' ') {
    const std::size_t others = run_end<MarksAreLetters>(text, end, other);
    if (kind == other || others > end) {
      return std::min(text.find_first_not_of("\r\n", others), text.size());
    }
  }
  end = run_end<MarksAreLetters>(text, end, space);
  if (const std::size_t line_end = text.substr(start, end - start).find_last_of("\r\n");
      line_end != std::string::npos) {
    return start + line_end + 1;
  }
  std::size_t last = end - 1;
  while (is_continuation(text[last])) {
    --last;
  }
  return end < text.size() && last > start ? last : end;
}

std::size_t digits_piece_end(std::string_view text, std::size_t start, bool runs) {
  std::size_t end = start;
  const auto next_is_digit = [&](std::size_t& place) { return next_class(text, place) == number; };
  const bool digit = next_is_digit(end);
  for (std::size_t next = end;
       (runs || !digit) && end < text.size() && next_is_digit(next) == digit;) {
    end = next;
  }
  return end;
}

}  // namespace

std::optional<PiecePattern> pattern_of_regex(std::string_view regex) {
  for (const auto& [pattern, known] : kRegexes) {
    if (regex == known) {
      return pattern;
    }
  }
  return std::nullopt;
}

std::size_t piece_end(PiecePattern pattern, std::string_view text, std::size_t start) {
  switch (pattern) {
    case PiecePattern::gpt2:
      return gpt2_piece_end(text, start);
    case PiecePattern::llama3:
      return llama3_piece_end<false>(text, start, 3);
    case PiecePattern::qwen2:
      return llama3_piece_end<false>(text, start, 1);
    case PiecePattern::qwen3_5:
      return llama3_piece_end<true>(text, start, 1);
    default:
      return digits_piece_end(text, start, pattern == PiecePattern::digit_runs);
  }
}

bool always_cuts(PiecePattern pattern, char32_t before, char32_t after) {
  const CharacterClass left = character_class(before);
  const CharacterClass right = character_class(after);
  // The later patterns give a line end to the punctuation before it, and nothing to a line end.
  const bool keeps_line_ends = pattern != PiecePattern::gpt2;
  if (left == space) {
    return keeps_line_ends && before == '\n' && right != space;
  }
  if (left == right || after >= 0x80) {
    return false;
  }
  const bool word_ends = before < 0x80 && left != other;
  const bool kept = keeps_line_ends && (after == '\n' || after == '\r');
  return word_ends || (right == space && !kept);
}

}  // namespace posweep
