#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "datasets/formats/documents.h"

namespace posweep {

/// datasets/formats/columnar_rows.py. Arrow is too large to carry, so pyarrow reads for us.
std::string_view columnar_rows_script();

struct ColumnarFile {
  std::filesystem::path path;
  std::string format;  // "Parquet" or "Arrow"
};

/// A document a row, except that WikiText's rows, which are lines, give back its text. That text
/// runs on into the next file, so its document is left open.
void read_columnar(const ColumnarFile& file, const ReadOptions& options, DocumentSink& sink);

}  // namespace posweep
