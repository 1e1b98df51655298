#include "datasets/formats/documents.h"

#include <algorithm>

#include "datasets/formats/stream.h"
#include "datasets/utf8.h"

namespace posweep {

void add_document(std::string_view text, std::string_view subset, const ReadOptions& options,
                  DocumentSink& sink) {
  if (std::ranges::find(options.exclude_subsets, subset) != options.exclude_subsets.end()) {
    sink.count_excluded(subset);
    return;
  }
  while (!text.empty()) {  // in blocks, so that threads can share a book
    const std::size_t size = whole_characters(text.substr(0, Stream::kBlock));
    sink.add_text(text.substr(0, size), subset);
    text.remove_prefix(size);
  }
  sink.end_record();
}

}  // namespace posweep
