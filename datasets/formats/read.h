#pragma once

#include <filesystem>
#include <string>

#include "datasets/formats/compression.h"
#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// The extension in lower case, less any of a compression: ".jsonl" for "00.JSONL.zst".
std::string content_extension(const std::filesystem::path& name);

/// "jsonl", "csv", "parquet", "arrow", "tokens", or nothing where the extension does not tell.
std::string format_by_name(const std::filesystem::path& name);

/// NumPy's .npz is one too.
bool is_zip_name(const std::filesystem::path& name);

/// Whether such a file can be read only from the disk, not as it arrives.
bool needs_random_access(const std::filesystem::path& name, const ReadOptions& options);

/// Reads a file in any format into `sink`. `path` is where the stream's file lies, if on the disk.
/// Returns whether it held records, to which the options' fields apply.
bool read_documents(Stream stream, const std::filesystem::path& path, const MemberFilter& members,
                    const ReadOptions& options, DocumentSink& sink);

}  // namespace posweep
