#pragma once

#include <filesystem>
#include <vector>

namespace posweep {

/// The files that an absolute path stands for, sorted by their bytes. A folder stands for every
/// file below it; *, ?, [a-z] and ** match as in a shell, unless a name with those very characters
/// exists. Hidden files are found only by name.
std::vector<std::filesystem::path> matching_files(const std::filesystem::path& pattern);

}  // namespace posweep
