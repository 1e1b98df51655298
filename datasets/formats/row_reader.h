#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "datasets/formats/documents.h"
#include "datasets/formats/stream.h"

namespace posweep {

/// A file whose rows Python reads.
struct RowFile {
  std::string format;          // "CSV", "Parquet" or "Arrow"
  std::filesystem::path path;  // A CSV file's path serves only for messages.
  Stream* bytes = nullptr;     // Only CSV has these, since it may be in an archive or a download.
};

/// Reads files of rows through one Python process, which starts with the first such file.
class RowReader {
 public:
  /// Takes a row's text and subset, which may be invalid UTF-8. Returns whether to read on.
  using Visit = std::function<bool(std::string_view text, std::string_view subset)>;

  RowReader();
  ~RowReader();

  /// A malformed file is an InputError.
  void for_each_row(const RowFile& file, const ReadOptions& options, const Visit& visit);

 private:
  class Python;
  std::unique_ptr<Python> python_;
};

}  // namespace posweep
