#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// How text is cut into the pieces within which BPE merges. Each pattern is written out by hand,
// which is several times as fast as a regular expression, and tells where a long text may be cut.

namespace posweep {

enum class PiecePattern : std::uint8_t {
  gpt2,
  llama3,   // GPT-4's, and OLMo 2's
  qwen2,    // the same with single digits
  qwen3_5,  // and with marks among the letters
  digits,   // each digit apart from the rest
  digit_runs,
};

/// The pattern that a tokenizer.json spells as this regular expression.
std::optional<PiecePattern> pattern_of_regex(std::string_view regex);

constexpr bool cuts_only_digits(PiecePattern pattern) { return pattern >= PiecePattern::digits; }

/// The end of the piece that starts at `start` of valid UTF-8.
std::size_t piece_end(PiecePattern pattern, std::string_view text, std::size_t start);

/// Whether a piece ends between these two characters whatever surrounds them, also after NFC, and
/// the text on either side has the same pieces alone. Not for a pattern that cuts only digits.
bool always_cuts(PiecePattern pattern, char32_t before, char32_t after);

}  // namespace posweep
