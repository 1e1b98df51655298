#include "datasets/formats/columnar.h"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <functional>

#include "datasets/formats/stream.h"
#include "datasets/utf8.h"
#include "support/process.h"

namespace posweep {
namespace {

class RowSource final : public ByteSource {
 public:
  RowSource(const ColumnarFile& file, const ReadOptions& options, bool named)
      : python_(python_command(
            columnar_rows_script(),
            {file.path, file.format, options.text_field,
             named ? options.subset_field : kPileSubsetField, named ? "required" : "optional"})) {}

  std::size_t read(char* data, std::size_t capacity) override {
    return python_.read(data, capacity);
  }

 private:
  ChildProcess python_;
};

/// Reading goes on while `visit` returns true. columnar_rows.py describes the records.
void for_each_row(const ColumnarFile& file, const ReadOptions& options,
                  const std::function<bool(std::string_view, std::string_view)>& visit) {
  Stream records(std::make_unique<RowSource>(file, options, !options.subset_field.empty()),
                 file.path);
  const auto take = [&](std::size_t size) {
    const std::string_view bytes = records.peek(size);
    if (bytes.size() < size) {
      throw std::runtime_error("pyarrow ended before it had read all of " + records.name());
    }
    records.skip(size);
    return bytes.substr(0, size);
  };
  while (true) {
    std::array<std::int64_t, 2> lengths{};
    std::memcpy(lengths.data(), take(sizeof(lengths)).data(), sizeof(lengths));
    const auto [text, subset] = lengths;
    if (text < 0 && subset > 0) {
      records.reject(fmt::format("cannot read it as {}: {}", file.format, take(subset)));
    }
    if (text < 0) {
      return;
    }
    const std::string_view both = take(text + subset);
    if (!visit(both.substr(0, text), both.substr(text))) {
      return;
    }
  }
}

/// WikiText's lines start and end with a space, and its blank lines are stored as empty rows.
bool looks_like_wikitext(const ColumnarFile& file, const ReadOptions& options) {
  constexpr int kSample = 1000;
  int lines = 0;
  int others = 0;
  for_each_row(file, options, [&](std::string_view text, std::string_view /*subset*/) {
    const bool line =
        text.starts_with(' ') && text.ends_with(" \n") && text.find('\n') == text.size() - 1;
    lines += line ? 1 : 0;
    others += line || text.empty() ? 0 : 1;
    return others == 0 && lines < kSample;
  });
  return lines > 0 && others == 0;
}

}  // namespace

void read_columnar(const ColumnarFile& file, const ReadOptions& options, DocumentSink& sink) {
  const bool wikitext = options.records == "wikitext" ||
                        (options.records == "auto" && looks_like_wikitext(file, options));
  std::string text;
  std::string subset;
  for_each_row(file, options, [&](std::string_view row_text, std::string_view row_subset) {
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
