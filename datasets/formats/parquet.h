#pragma once

#include <filesystem>
#include <string_view>

#include "datasets/formats/documents.h"

namespace posweep {

/// datasets/formats/parquet_rows.py. Arrow is too large to carry, so pyarrow reads for us.
std::string_view parquet_rows_script();

/// A document a row, except that WikiText's rows, which are lines, give back its text. That text
/// runs on into the next file, so its document is left open.
void read_parquet(const std::filesystem::path& path, const ReadOptions& options,
                  DocumentSink& sink);

}  // namespace posweep
