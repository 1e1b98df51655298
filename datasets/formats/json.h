#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "support/config.h"

namespace posweep {

/// The limit that the safetensors format sets to its header.
inline constexpr std::int64_t kMaxJsonBytes = 100'000'000;

/// Python writes, and simdjson refuses, lone surrogates, NaN, Infinity and integers of any size.
/// These become U+FFFD, null and strings of digits. Returns the number of surrogates.
std::int64_t repair_python_json(std::string& json);

/// Reads one document, as Python may have written it. A repeated key, more than a million values
/// or a depth beyond 32 is an InputError.
Config parse_json(std::string text, const std::string& source_name);

Config load_json(const std::filesystem::path& path);

}  // namespace posweep
