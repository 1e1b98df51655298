#pragma once

#include <filesystem>
#include <optional>

#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

inline constexpr std::string_view kNumpyMagic = "\x93NUMPY";

/// Whether this value of `format` is one for bare ids, such as "uint16".
inline bool is_integer_type(std::string_view format) {
  return format.starts_with("uint") || format.starts_with("int");
}

/// The .idx file beside a .bin file, if there is one.
std::optional<std::filesystem::path> megatron_index(const std::filesystem::path& path);

/// Reads ready-made ids: Megatron's or datatrove's where `path` has their side file, NumPy's or
/// llm.c's where the stream has their header, else bare ones, by default uint16 as nanoGPT writes
/// them. `path` may be empty.
void read_token_file(Stream& stream, const std::filesystem::path& path, const ReadOptions& options,
                     DocumentSink& sink);

}  // namespace posweep
