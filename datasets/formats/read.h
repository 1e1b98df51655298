#pragma once

#include <filesystem>
#include <string>

#include "datasets/formats/compression.h"
#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// The extension in lower case, less any of a compression: ".jsonl" for "00.JSONL.zst".
std::string content_extension(const std::filesystem::path& name);

/// Whether a file of this name can be read only from the disk, not as it arrives.
bool needs_random_access(const std::filesystem::path& name);

/// Reads a file in any format into `sink`. `path` is where the stream's file lies, if on the disk.
void read_documents(Stream stream, const std::filesystem::path& path, const MemberFilter& members,
                    const ReadOptions& options, DocumentSink& sink);

}  // namespace posweep
