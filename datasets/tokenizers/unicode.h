#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "datasets/tokenizer.h"

namespace posweep {

enum class CharacterClass : std::uint8_t { letter, number, space, other };

inline constexpr auto kAsciiClasses = [] {
  std::array<CharacterClass, 128> classes{};
  for (std::size_t point = 0; point < classes.size(); ++point) {
    const auto c = static_cast<char>(point);
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      classes[point] = CharacterClass::letter;
    } else if (c >= '0' && c <= '9') {
      classes[point] = CharacterClass::number;
    } else {
      classes[point] = is_ascii_space(c) ? CharacterClass::space : CharacterClass::other;
    }
  }
  return classes;
}();

/// \p{L}, \p{N}, \s or none of them, by Unicode 16 as in Hugging Face tokenizers.
CharacterClass character_class(char32_t point);

/// \p{M}, likewise.
bool is_mark(char32_t point);

/// Normalization form C of valid UTF-8, by Unicode 9 as in Hugging Face tokenizers.
std::string to_nfc(std::string_view text);

}  // namespace posweep
