#pragma once

#include <string_view>

#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// Whether `line` is the header of several columns, one of which is `text_field`.
bool is_csv_header(std::string_view line, std::string_view text_field);

/// A document a row. The header, which may follow a title, tells the separator. Unlike parse_csv,
/// this holds one row at a time, and refuses a row that does not fit the header.
void read_csv_rows(Stream& stream, const ReadOptions& options, DocumentSink& sink);

}  // namespace posweep
