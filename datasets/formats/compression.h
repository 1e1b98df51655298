#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "datasets/formats/stream.h"

namespace posweep {

/// Unpacks gzip or zstd, known by their first bytes; any other stream is returned as it is.
/// Reading a damaged or truncated stream is an InputError.
Stream unpacked(Stream stream);

/// Selects files in a zip archive by shell patterns, which also match what lies below a folder.
struct MemberFilter {
  std::string pattern;  // empty matches all
  std::vector<std::string> except;
  bool for_training = false;  // see files_to_leave_out
};

/// Visits the selected files that are not hidden, in the archive's order, while `visit` returns
/// true.
void for_each_zip_member(const std::filesystem::path& path, const MemberFilter& filter,
                         const std::function<bool(Stream member)>& visit);

}  // namespace posweep
