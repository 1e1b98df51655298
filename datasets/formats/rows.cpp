#include "datasets/formats/rows.h"

#include "datasets/utf8.h"

namespace posweep {
namespace {

/// WikiText's lines start and end with a space, and its blank lines are stored as empty rows.
bool looks_like_wikitext(const RowFile& file, RowReader& reader, const ReadOptions& options) {
  constexpr int kSample = 1000;
  int lines = 0;
  int others = 0;
  reader.for_each_row(file, options, [&](std::string_view text, std::string_view /*subset*/) {
    const bool line =
        text.starts_with(' ') && text.ends_with(" \n") && text.find('\n') == text.size() - 1;
    lines += line ? 1 : 0;
    others += line || text.empty() ? 0 : 1;
    return others == 0 && lines < kSample;
  });
  return lines > 0 && others == 0;
}

}  // namespace

void read_rows(const RowFile& file, RowReader& reader, const ReadOptions& options,
               DocumentSink& sink) {
  const bool wikitext = file.format != "CSV" &&
                        (options.records == "wikitext" ||
                         (options.records == "auto" && looks_like_wikitext(file, reader, options)));
  std::string text;
  std::string subset;
  reader.for_each_row(file, options, [&](std::string_view row_text, std::string_view row_subset) {
    sink.count_replaced(repair_utf8(text = row_text) + repair_utf8(subset = row_subset));
    if (wikitext) {
      sink.add_text(text.empty() ? std::string_view(" \n") : text, {});
    } else {
      add_document(text, subset, options, sink);
    }
    return !sink.full();
  });
}

}  // namespace posweep
