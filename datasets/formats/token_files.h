#pragma once

#include <filesystem>
#include <optional>

#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// The .idx file beside a .bin file, if there is one.
std::optional<std::filesystem::path> megatron_index(const std::filesystem::path& path);

/// Reads ready-made ids: Megatron's where `path` has an index, llm.c's where the
/// stream has its header, else bare uint16 as nanoGPT writes them. `path` may be empty.
void read_token_file(Stream& stream, const std::filesystem::path& path, const ReadOptions& options,
                     DocumentSink& sink);

}  // namespace posweep
