#pragma once

#include <filesystem>
#include <string>

#include "datasets/formats/compression.h"
#include "datasets/formats/documents.h"
#include "datasets/formats/row_reader.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// The extension in lower case, less any of a compression: ".jsonl" for "00.JSONL.zst".
std::string content_extension(const std::filesystem::path& name);

/// "jsonl", "csv", "parquet", "arrow", "tokens", or nothing where the extension does not tell.
std::string format_by_name(const std::filesystem::path& name);

/// Whether the name is that of a zip archive, which NumPy's .npz is too.
bool is_zip_name(const std::filesystem::path& name);

/// Whether such a file can be read only from the disk, not as it arrives.
bool needs_random_access(const std::filesystem::path& name, const ReadOptions& options);

/// Reads a file in any format into `sink`. `path` is where the stream's file lies, if on the disk.
/// Returns whether it held records, to which `text_field` and `subset_field` apply.
/// All files of a corpus share `rows`, so that Python starts only once.
bool read_documents(Stream stream, const std::filesystem::path& path, const MemberFilter& members,
                    const ReadOptions& options, RowReader& rows, DocumentSink& sink);

}  // namespace posweep
