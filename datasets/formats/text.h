#pragma once

#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// UTF-16 and UTF-32 are an InputError that says so.
void reject_wide_text(Stream& stream);

/// Skips a UTF-8 byte order mark. UTF-16, UTF-32 and binary data are an InputError that says so.
void expect_utf8(Stream& stream);

/// The whole stream as one document, with CRLF read as LF.
void read_plain_text(Stream& stream, DocumentSink& sink);

}  // namespace posweep
