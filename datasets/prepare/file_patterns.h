#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "datasets/download/source_file.h"

namespace posweep {

/// An absolute path, from one that may start at `base` or at "~/".
std::filesystem::path user_path(const std::string& written, const std::filesystem::path& base);

/// The files that an absolute path stands for, sorted by the bytes of their paths. A folder stands
/// for every file below it; *, ?, [a-z] and ** match as in a shell, unless a name with those very
/// characters exists. Hidden files are found only by name. A path may go on into a zip archive.
/// Megatron's pair is found by either name or their common prefix, and given as its .bin file.
std::vector<SourceFile> matching_files(const std::filesystem::path& pattern);

}  // namespace posweep
