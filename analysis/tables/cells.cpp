#include "analysis/tables/cells.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <vector>

#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto read = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
    const auto length = static_cast<std::size_t>(std::max<utf8proc_ssize_t>(read, 1));
    const bool control =
        utf8proc_category(code) == UTF8PROC_CATEGORY_CC && code != '\n' && code != '\t';
    safe +=
        read < 0 || control || code == 0xFFFE || code == 0xFFFF ? "\uFFFD" : text.substr(0, length);
    text.remove_prefix(length);
  }
  return safe;
}

std::optional<bool> flag_value(std::string_view text) {
  static const std::map<std::string, bool> kWords = {
      {"true", true},   {"yes", true}, {"1", true},  {"1.0", true},
      {"false", false}, {"no", false}, {"0", false}, {"0.0", false}};
  const auto found = kWords.find(lowercase(text));
  return found == kWords.end() ? std::nullopt : std::optional(found->second);
}

std::optional<bool> shared_flag(const std::set<std::string>& texts) {
  std::set<std::optional<bool>> flags;
  std::ranges::transform(texts, std::inserter(flags, flags.end()), flag_value);
  return flags.size() == 1 ? *flags.begin() : std::nullopt;
}

std::optional<double> amount(std::string_view text) {
  for (auto at = text.find('_'); at != std::string_view::npos; at = text.find('_', at + 1)) {
    if (text[0] == '0' ||
        std::min(text.find_first_not_of("0123456789", at + 1), text.size()) != at + 4) {
      return std::nullopt;
    }
  }
  return parse_number(text);
}

std::string ungrouped(std::string_view text) {
  const std::size_t end = text.find_last_of("0123456789") + 1;
  for (const char separator : {',', '.', ' ', '\''}) {
    const std::vector<std::string> groups = split(text.substr(0, end), separator);
    const auto is_group = [&](const std::string& group) {
      return group.find_first_not_of("0123456789") == std::string::npos &&
             (&group == groups.data() ? !group.empty() && group.size() <= 3 && group[0] != '0'
                                      : group.size() == 3);
    };
    if (groups.size() > (separator == '.' ? 2U : 1U) && std::ranges::all_of(groups, is_group)) {
      return join(groups, "") + std::string(text.substr(end));
    }
  }
  return std::string(text);
}

std::string with_decimal_point(std::string text) {
  const auto comma = text.rfind(',');
  const auto point = text.rfind('.');
  if (comma != std::string::npos && point != std::string::npos) {
    std::erase(text, comma < point ? ',' : '.');
  }
  std::ranges::replace(text, ',', '.');
  return text;
}

std::string plain_label(const std::string& label) {
  const std::string plain = with_decimal_point(ungrouped(label));
  return amount(plain) ? plain : label;
}

std::optional<double> whole_label_value(std::string label) {
  if (label.size() > 2 && label.back() > '9' && label[label.size() - 2] == ' ') {
    label.erase(label.size() - 2, 1);
  }
  return amount(plain_label(label));
}

std::optional<double> label_value(std::string_view label) {
  const auto whole = whole_label_value(std::string(label));
  return whole ? whole : whole_label_value(std::string(label.substr(0, label.find(' '))));
}

}  // namespace posweep::analysis
