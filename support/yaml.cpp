#include "support/yaml.h"

#include <fmt/format.h>
#include <utf8proc.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>

#include "support/text.h"

namespace posweep {
namespace {

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                         std::ssize(text), &character);
    if (length < 0) {
      return false;
    }
    text.remove_prefix(static_cast<std::size_t>(length));
  }
  return true;
}

/// Finds the first non-ASCII space at or after `from`, and returns its byte range [first, end). Web
/// pages and word processors write such spaces, and YAML treats them as letters.
std::pair<std::size_t, std::size_t> find_odd_space(std::string_view text, std::size_t from = 0) {
  for (std::size_t at = from; at < text.size(); ++at) {
    utf8proc_int32_t character = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&text[at]),
                                         std::ssize(text.substr(at)), &character);
    if (length > 1 && utf8proc_category(character) == UTF8PROC_CATEGORY_ZS) {
      return {at, at + static_cast<std::size_t>(length)};
    }
  }
  return {std::string_view::npos, std::string_view::npos};
}

/// True if unquoted text has a non-ASCII space where a plain one would be YAML syntax, as after a
/// colon. One between words is allowed.
bool has_odd_space_as_syntax(std::string_view text) {
  for (auto space = find_odd_space(text); space.first != std::string_view::npos;
       space = find_odd_space(text, space.second)) {
    if (space.first == 0 || space.second == text.size() || text[space.second] == '#' ||
        std::string_view(":,- ").find(text[space.first - 1]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

/// Throws an InputError at the first non-ASCII space in lines `first` to `last`, counted from 1.
/// Comment lines are skipped.
void reject_odd_space(std::string_view text, const std::string& source, int first, int last) {
  for (int number = 1; const std::string& line : split(text, '\n')) {
    if (number >= first && number <= last && !trim(line).starts_with('#') &&
        find_odd_space(line).first != std::string_view::npos) {
      throw InputError({source, number},
                       "this line has a no-break space, or another that is not the plain one, as "
                       "text from a web page may; type the line's spaces again");
    }
    ++number;
  }
}

InputError too_deep(const Location& where) {
  return {where, fmt::format("values nest more than {} deep; look for an alias inside its own "
                             "anchor, or for unclosed brackets",
                             kMaxYamlDepth)};
}

/// Copies yaml-cpp's graph of shared nodes into a tree of bounded size.
class Converter {
 public:
  Converter(std::string source, std::string_view text) : source_(std::move(source)), text_(text) {}

  Location location(const YAML::Mark& mark) const { return {source_, mark.line + 1}; }

  Config convert(const YAML::Node& node, const Location& where, int depth) {
    if (depth > kMaxYamlDepth) {
      throw too_deep(where);
    }
    if (++values_ > kMaxYamlValues) {
      throw InputError(where, fmt::format("the file holds more than {} values once aliases are "
                                          "expanded; use fewer aliases or split the file",
                                          kMaxYamlValues));
    }
    if (node.Tag().size() > 1 && !node.Tag().starts_with("tag:yaml.org,2002:")) {
      throw InputError(where, fmt::format("the tag {} has no meaning here; remove it, or put the "
                                          "value in quotes",
                                          quote(node.Tag())));
    }
    if (node.IsScalar()) {
      return Config::text(checked_text(node, where)).located(where);
    }
    if (node.IsSequence()) {
      std::vector<Config> items;
      for (const YAML::Node& item : node) {
        items.push_back(convert(item, location(item.Mark()), depth + 1));
      }
      return Config::list(std::move(items)).located(where);
    }
    return (node.IsMap() ? convert_map(node, depth) : Config()).located(where);
  }

 private:
  std::string checked_text(const YAML::Node& node, const Location& where) {
    text_bytes_ += node.Scalar().size();
    if (text_bytes_ > 16 * kMaxYamlBytes) {
      throw InputError(where,
                       "the file holds more than 16 MiB of text once aliases are expanded; "
                       "use fewer aliases");
    }
    if (!is_utf8(node.Scalar())) {
      throw InputError(where, "this text is not valid UTF-8; save the file as UTF-8");
    }
    if (node.Tag() == "?" && has_odd_space_as_syntax(node.Scalar())) {
      reject_odd_space(text_, source_, location(node.Mark()).line, std::numeric_limits<int>::max());
    }
    return node.Scalar();
  }

  Config convert_map(const YAML::Node& node, int depth) {
    std::vector<Config::Entry> entries;
    std::map<std::string, int> line_of_key;
    std::vector<Config> merged;
    for (const auto& pair : node) {
      const Location where = location(pair.first.Mark());
      if (!pair.first.IsScalar()) {
        throw InputError(where, "a key must be a plain name; look for a stray colon or bracket");
      }
      const std::string key = checked_text(pair.first, where);
      if (const auto [first, fresh] = line_of_key.emplace(key, where.line); !fresh) {
        throw InputError(where, fmt::format("the key {} is repeated (first on line {}); keep one",
                                            quote(key), first->second));
      }
      Config value = convert(pair.second, where, depth + 1);
      if (key == "<<") {
        merged = value.as_list();
      } else {
        entries.push_back({key, std::move(value)});
      }
    }
    // As YAML defines it: the map's own keys win, then the earlier of the merged maps.
    for (const Config& source : merged) {
      if (!source.is_map()) {
        throw InputError(source.where(), "'<<' merges maps; point it at a map, as in '<<: *base'");
      }
      for (const Config::Entry& entry : source.entries()) {
        if (line_of_key.emplace(entry.key, 0).second) {
          entries.push_back(entry);
        }
      }
    }
    return Config::map(std::move(entries));
  }

  std::string source_;
  std::string_view text_;
  int values_ = 0;
  std::size_t text_bytes_ = 0;
};

/// yaml-cpp ends lines at LF only: with bare CRs, one comment would swallow the rest of the file.
std::string with_line_feeds(std::string text) {
  if (text.find('\0') == std::string::npos) {  // UTF-16 is left to yaml-cpp
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\r' && text[i + 1] != '\n') {
        text[i] = '\n';
      }
    }
  }
  return text;
}

}  // namespace

Config parse_yaml(const std::string& text, const std::string& source_name) {
  if (text.size() > kMaxYamlBytes) {
    throw InputError({source_name},
                     "a settings file may hold at most 1 MiB; is this the right file?");
  }
  const std::string lines = with_line_feeds(text);
  Converter converter(source_name, lines);
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(lines);
  } catch (const YAML::DeepRecursion& error) {
    throw too_deep(converter.location(error.mark));
  } catch (const YAML::Exception& error) {
    reject_odd_space(lines, source_name, 1, converter.location(error.mark).line);
    throw InputError(converter.location(error.mark),
                     fmt::format("not valid YAML ({}); check the brackets, the quotes and the "
                                 "indentation, which takes spaces and no tabs",
                                 error.msg));
  }
  const YAML::Node* only = nullptr;
  for (const YAML::Node& document : documents) {
    if (!document.IsNull() && only != nullptr) {
      throw InputError(converter.location(document.Mark()),
                       "a second YAML document starts here; remove the '---' above it");
    }
    only = document.IsNull() ? only : &document;
  }
  if (only == nullptr) {
    return Config().located({source_name});
  }
  return converter.convert(*only, converter.location(only->Mark()), 0);
}

Config load_yaml(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  const std::error_code cause(errno, std::generic_category());
  if (!file || std::filesystem::is_directory(path)) {
    throw InputError({path.string()},
                     "cannot be read: " + (file ? "it is a folder, not a file" : cause.message()));
  }
  std::string text(kMaxYamlBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  text.resize(static_cast<std::size_t>(file.gcount()));
  return parse_yaml(text, path.string());
}

}  // namespace posweep
