#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace posweep {

enum class CharacterClass : std::uint8_t { letter, number, space, other };

/// \p{L}, \p{N}, \s or none of them, by Unicode 16 as in Hugging Face tokenizers.
CharacterClass character_class(char32_t point);

/// The end of the piece that GPT-2's pattern matches at `start` of valid UTF-8:
/// 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
std::size_t gpt2_piece_end(std::string_view text, std::size_t start);

/// Normalization form C of valid UTF-8, by Unicode 9 as in Hugging Face tokenizers.
std::string to_nfc(std::string_view text);

}  // namespace posweep
