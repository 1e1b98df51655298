#pragma once

#include "datasets/formats/documents.h"
#include "datasets/formats/row_reader.h"

namespace posweep {

/// Reads each row of a CSV, Parquet or Arrow file as a document. WikiText's rows are its lines, and
/// are joined again. That text runs on into the next file, so its document is left open.
void read_rows(const RowFile& file, RowReader& reader, const ReadOptions& options,
               DocumentSink& sink);

}  // namespace posweep
