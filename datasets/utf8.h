#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace posweep {

inline constexpr char32_t kCodePoints = 0x110000;
inline constexpr char32_t kReplacementCharacter = 0xFFFD;

constexpr bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

/// Of the character that starts with `lead`, in valid UTF-8.
constexpr std::size_t character_size(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return 1U + (byte >= 0xC0 ? 1U : 0U) + (byte >= 0xE0 ? 1U : 0U) + (byte >= 0xF0 ? 1U : 0U);
}

/// Reads the character at `place` of valid UTF-8 and moves past it.
constexpr char32_t next_character(std::string_view text, std::size_t& place) {
  const std::size_t size = character_size(text[place]);
  char32_t point = static_cast<unsigned char>(text[place++]);
  if (size > 1) {
    point &= 0x7FU >> size;
    for (std::size_t i = 1; i < size; ++i) {
      point = (point << 6U) | (static_cast<unsigned char>(text[place++]) & 0x3FU);
    }
  }
  return point;
}

void append_character(std::string& text, char32_t point);

/// Replaces each invalid sequence with U+FFFD, as Python's errors="replace" does, and counts them.
std::int64_t repair_utf8(std::string& text);

/// The size of `bytes` without a last character that further bytes might complete.
std::size_t whole_characters(std::string_view bytes);

}  // namespace posweep
