#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace posweep {

/// Writes results.csv and the other tables of a sweep's folder anew from its run folders,
/// while it runs or after. Writes nothing where `folder` holds no sweep. Gives the
/// reuse_warnings(), and returns them.
std::vector<std::string> rebuild_tables(const std::filesystem::path& folder);

/// The same, and then the report. Returns the text for stdout.
std::string answer_of_sweep(const std::filesystem::path& folder);

}  // namespace posweep
