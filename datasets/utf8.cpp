#include "datasets/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace posweep {
namespace {

/// How many bytes at the start of `bytes` could begin a valid character (Unicode, table 3-7).
std::size_t well_formed_prefix(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) {
    return 0;
  }
  const auto second = static_cast<unsigned char>(bytes.size() > 1 ? bytes[1] : 0);
  if ((lead == 0xE0 && second < 0xA0) || (lead == 0xED && second > 0x9F) ||
      (lead == 0xF0 && second < 0x90) || (lead == 0xF4 && second > 0x8F)) {
    return 1;
  }
  const std::size_t longest = std::min(bytes.size(), character_size(bytes[0]));
  std::size_t size = 1;
  while (size < longest && is_continuation(bytes[size])) {
    ++size;
  }
  return size;
}

}  // namespace

void append_character(std::string& text, char32_t point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

std::int64_t repair_utf8(std::string& text) {
  const std::string_view bytes = text;
  std::string repaired;
  std::int64_t replaced = 0;
  std::size_t copied = 0;
  for (std::size_t place = 0; place < bytes.size();) {
    if (static_cast<unsigned char>(bytes[place]) < 0x80) {
      ++place;
      continue;
    }
    const std::size_t size = well_formed_prefix(bytes.substr(place));
    const std::size_t next = place + std::max<std::size_t>(size, 1);
    if (size != character_size(bytes[place])) {
      repaired += bytes.substr(copied, place - copied);
      append_character(repaired, kReplacementCharacter);
      copied = next;
      ++replaced;
    }
    place = next;
  }
  if (replaced > 0) {
    repaired += bytes.substr(copied);
    text = std::move(repaired);
  }
  return replaced;
}

std::size_t whole_characters(std::string_view bytes) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, bytes.size()); ++back) {
    const char c = bytes[bytes.size() - back];
    if (!is_continuation(c)) {
      return character_size(c) > back ? bytes.size() - back : bytes.size();
    }
  }
  return bytes.size();
}

}  // namespace posweep
