#pragma once

#include <filesystem>

#include "datasets/formats/documents.h"

namespace posweep {

/// Whether this build reads Parquet.
bool parquet_available();

/// A document a row, except that WikiText's rows, which are lines, give back its text. That text
/// runs on into the next file, so its document is left open.
void read_parquet(const std::filesystem::path& path, const ReadOptions& options,
                  DocumentSink& sink);

}  // namespace posweep
