#include "datasets/tokenizers/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <span>
#include <stdexcept>

#include "datasets/utf8.h"

namespace posweep {
namespace {

struct PointRange {
  char32_t first;
  char32_t last;
};

// utf8proc knows Unicode 17. These tables are where it and Hugging Face tokenizers 0.22 disagree.
// clang-format off
constexpr auto kLettersAndNumbersAfter16 = std::to_array<PointRange>({
    {0x88F, 0x88F}, {0xC5C, 0xC5C}, {0xCDC, 0xCDC}, {0xA7CE, 0xA7CF}, {0xA7D2, 0xA7D2},
    {0xA7D4, 0xA7D4}, {0xA7F1, 0xA7F1}, {0x10940, 0x10959}, {0x10EC5, 0x10EC7}, {0x11DB0, 0x11DDB},
    {0x11DE0, 0x11DE9}, {0x16EA0, 0x16EB8}, {0x16EBB, 0x16ED3}, {0x16FF2, 0x16FF6},
    {0x187F8, 0x187FF}, {0x18D09, 0x18D1E}, {0x18D80, 0x18DF2}, {0x1E6C0, 0x1E6DE},
    {0x1E6E0, 0x1E6E2}, {0x1E6E4, 0x1E6E5}, {0x1E6E7, 0x1E6ED}, {0x1E6F0, 0x1E6F4},
    {0x1E6FE, 0x1E6FF}, {0x2B73A, 0x2B73F}, {0x2CEA2, 0x2CEAD}, {0x323B0, 0x33479}});
constexpr auto kMarksAfter16 = std::to_array<PointRange>({
    {0x1ACF, 0x1ADD}, {0x1AE0, 0x1AEB}, {0x10EFA, 0x10EFB}, {0x11B60, 0x11B67}, {0x1E6E3, 0x1E6E3},
    {0x1E6E6, 0x1E6E6}, {0x1E6EE, 0x1E6EF}, {0x1E6F5, 0x1E6F5}});
constexpr auto kCombiningAfter9 = std::to_array<PointRange>({
    {0x7FD, 0x7FD}, {0x897, 0x89F}, {0x8CA, 0x8D3}, {0x9FE, 0x9FE}, {0xC3C, 0xC3C}, {0xD3B, 0xD3C},
    {0xEBA, 0xEBA}, {0x1715, 0x1715}, {0x1ABF, 0x1ADD}, {0x1AE0, 0x1AEB}, {0x1DF6, 0x1DFA},
    {0xA82C, 0xA82C}, {0x105C9, 0x105E4}, {0x10D24, 0x10D27}, {0x10D69, 0x10D6D},
    {0x10EAB, 0x10EAC}, {0x10EFA, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
    {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11382, 0x113D0}, {0x1145E, 0x1145E},
    {0x11839, 0x1183A}, {0x11930, 0x11943}, {0x119E0, 0x119E0}, {0x11A34, 0x11A34},
    {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D45}, {0x11D97, 0x11D97},
    {0x11F41, 0x11F42}, {0x1611E, 0x1612F}, {0x16D63, 0x16D6A}, {0x16FF0, 0x16FF1},
    {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF},
    {0x1E4EC, 0x1E4EF}, {0x1E5EE, 0x1E5EF}, {0x1E6E3, 0x1E6F5}});
// clang-format on

bool contains(std::span<const PointRange> ranges, char32_t point) {
  if (point < ranges.front().first) {
    return false;
  }
  const auto range = std::ranges::lower_bound(ranges, point, {}, &PointRange::last);
  return range != ranges.end() && range->first <= point;
}

void append_composed(std::string& out, std::string_view text) {
  utf8proc_uint8_t* composed = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &composed, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(composed, std::free);
  if (size < 0) {
    throw std::runtime_error(std::string("cannot normalize text: ") + utf8proc_errmsg(size));
  }
  out.append(reinterpret_cast<const char*>(composed), static_cast<std::size_t>(size));
}

}  // namespace

CharacterClass character_class(char32_t point) {
  if (point < kAsciiClasses.size()) {
    return kAsciiClasses[point];
  }
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  if (point == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP)) {
    return CharacterClass::space;
  }
  const bool letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
  const bool number = category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO;
  if ((!letter && !number) || contains(kLettersAndNumbersAfter16, point)) {
    return CharacterClass::other;
  }
  return letter ? CharacterClass::letter : CharacterClass::number;
}

bool is_mark(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME &&
         !contains(kMarksAfter16, point);
}

std::string to_nfc(std::string_view text) {
  constexpr char32_t kFirstCombining = 0x300;
  std::string out;
  out.reserve(text.size());
  std::size_t copied = 0;
  std::size_t run = 0;  // the start of a run of characters that may act on each other
  bool may_change = false;
  const auto end_run = [&](std::size_t end) {
    if (may_change) {
      out += text.substr(copied, run - copied);
      append_composed(out, text.substr(run, end - run));
      copied = end;
      may_change = false;
    }
  };
  for (std::size_t place = 0; place < text.size();) {
    const std::size_t start = place;
    const char32_t point = next_character(text, place);
    if (point < kFirstCombining) {
      end_run(start);
      run = start;
    } else if (contains(kCombiningAfter9, point)) {
      end_run(start);
      run = place;
    } else {
      may_change = true;
    }
  }
  end_run(text.size());
  out += text.substr(copied);
  return out;
}

}  // namespace posweep
