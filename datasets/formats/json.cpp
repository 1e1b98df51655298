#include "datasets/formats/json.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace {

using simdjson::dom::element;

constexpr std::size_t kEscapeSize = 6;  // \uD800
constexpr int kMaxValues = 1'000'000;
constexpr int kDeepest = 32;

/// 1 where `text` starts with the escape of a high surrogate, 2 for a low one, else 0.
int surrogate_at(std::string_view text) {
  if (text.size() < kEscapeSize || !text.starts_with("\\u")) {
    return 0;
  }
  unsigned value = 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeSize, value, 16);
  if (value < 0xD800 || value > 0xDFFF) {
    return 0;
  }
  return value < 0xDC00 ? 1 : 2;
}

/// Moves the string that opens `rest` to `out`, and counts its lone surrogates.
std::int64_t take_string(std::string_view& rest, std::string& out) {
  std::int64_t replaced = 0;
  for (std::size_t size = 1; !rest.empty();) {
    size = std::min(rest.find_first_of("\"\\", size), rest.size());
    if (size == rest.size() || rest[size] == '"') {
      size = std::min(size + 1, rest.size());
      out += rest.substr(0, size);
      rest.remove_prefix(size);
      break;
    }
    const int surrogate = surrogate_at(rest.substr(size));
    if (surrogate == 0) {
      size += 2;
    } else if (surrogate == 1 && surrogate_at(rest.substr(size + kEscapeSize)) == 2) {
      size += 2 * kEscapeSize;
    } else {
      out.append(rest.substr(0, size)).append("\\ufffd");
      rest.remove_prefix(size + kEscapeSize);
      size = 0;
      ++replaced;
    }
  }
  return replaced;
}

class Converter {
 public:
  explicit Converter(Location where) : where_(std::move(where)) {}

  Config convert(element value, int depth = 0) {
    if (++values_ > kMaxValues || depth > kDeepest) {
      throw InputError(where_, fmt::format("the JSON has more than {} values or {} levels",
                                           kMaxValues, kDeepest));
    }
    if (value.is_array()) {
      std::vector<Config> items;
      for (const element item : value.get_array()) {
        items.push_back(convert(item, depth + 1));
      }
      return Config::list(std::move(items)).located(where_);
    }
    if (!value.is_object()) {
      return scalar(value).located(where_);
    }
    std::vector<Config::Entry> entries;
    std::set<std::string_view> keys;
    for (const auto [key, member] : value.get_object()) {
      if (!keys.insert(key).second) {
        throw InputError(where_, fmt::format("the key {} is given twice", quote(key)));
      }
      entries.push_back({std::string(key), convert(member, depth + 1)});
    }
    return Config::map(std::move(entries)).located(where_);
  }

 private:
  static Config scalar(element value) {
    if (value.is_string()) {
      return Config::text(std::string(value.get_string().value()));
    }
    if (value.is_int64()) {
      return Config::integer(value.get_int64().value());
    }
    if (value.is_number()) {
      return Config::number(value.get_double().value());
    }
    return value.is_bool() ? Config::flag(value.get_bool().value()) : Config();
  }

  Location where_;
  int values_ = 0;
};

}  // namespace

std::int64_t repair_python_json(std::string& json) {
  constexpr std::size_t kSafeDigits = 18;
  std::string out;
  out.reserve(json.size());
  std::int64_t replaced = 0;
  for (std::string_view rest = json; !rest.empty();) {
    if (rest.starts_with('"')) {
      replaced += take_string(rest, out);
      continue;
    }
    // A bare word, or else one delimiter.
    const std::string_view word =
        rest.substr(0, std::max<std::size_t>(1, rest.find_first_of(",:[]{} \t\r\n\"")));
    rest.remove_prefix(word.size());
    if (word.size() > kSafeDigits && word.find_first_not_of("-0123456789") == std::string::npos) {
      out += fmt::format("\"{}\"", word);
    } else {
      out += word == "NaN" || word == "Infinity" || word == "-Infinity" ? "null" : word;
    }
  }
  json = std::move(out);
  return replaced;
}

Config parse_json(std::string text, const std::string& source_name) {
  simdjson::dom::parser parser;
  element root;
  if (parser.parse(text).get(root) != simdjson::SUCCESS) {
    repair_python_json(text);
    if (const simdjson::error_code error = parser.parse(text).get(root)) {
      throw InputError({source_name},
                       fmt::format("this is not valid JSON ({})", simdjson::error_message(error)));
    }
  }
  return Converter({source_name}).convert(root);
}

Config load_json(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path) || std::filesystem::file_size(path) > kMaxJsonBytes) {
    throw InputError({path.string()},
                     "this must be a JSON file of at most " + human_bytes(kMaxJsonBytes));
  }
  return parse_json(read_file(path), path.string());
}

}  // namespace posweep
