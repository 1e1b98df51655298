#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace posweep {

/// What `path` has after the parts that it shares with `pattern`.
std::filesystem::path part_below(const std::filesystem::path& path,
                                 const std::filesystem::path& pattern);

/// Picks, among the files that a folder, pattern or archive brings in, those that are no part of
/// the split: a dataset's README and metadata and, `for_training`, its validation and test files.
/// It warns of held-out files, both of those that it picks and of doubtful ones that stay.
///
/// `names` are the part_below() what the user wrote, which is `origin`.
std::set<std::string> files_to_leave_out(const std::vector<std::filesystem::path>& names,
                                         const std::string& origin, bool for_training);

}  // namespace posweep
