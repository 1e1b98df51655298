#pragma once

#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// Reads each line as a document. A field's name may be a path, as in "meta.source".
void read_json_lines(Stream& stream, const ReadOptions& options, DocumentSink& sink);

}  // namespace posweep
