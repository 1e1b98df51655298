#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "datasets/formats/documents.h"

namespace posweep {

/// What `path` has after the parts that it shares with `pattern`.
std::filesystem::path part_below(const std::filesystem::path& path,
                                 const std::filesystem::path& pattern);

/// Picks, among the files that a folder, pattern or archive brings in, those that are no part of
/// the split: a dataset's README and metadata and, `for_training`, its validation and test files.
/// It warns of those. A file that is named as one, but in no such layout, is an InputError.
///
/// `names` are the part_below() what the user wrote, which is `origin`.
std::set<std::string> files_to_leave_out(const std::vector<std::filesystem::path>& names,
                                         const std::string& origin, bool for_training,
                                         const ReadOptions& options);

}  // namespace posweep
