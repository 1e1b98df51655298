#pragma once

#include <filesystem>
#include <string>

#include "support/config.h"

namespace posweep {

inline constexpr std::size_t kMaxYamlBytes = std::size_t{1} << 20U;
inline constexpr int kMaxYamlDepth = 32;
inline constexpr int kMaxYamlValues = 100'000;  // with aliases expanded

/// Reads one YAML (or JSON) document. Aliases and merge keys are expanded. A repeated key, a
/// second document, a tag, invalid UTF-8 or a size past the limits above is an InputError.
Config parse_yaml(const std::string& text, const std::string& source_name);

Config load_yaml(const std::filesystem::path& path);

}  // namespace posweep
