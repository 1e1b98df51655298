#pragma once

#include <filesystem>

namespace posweep {

/// Writes results.csv and the other tables of a sweep's folder anew from its run folders,
/// while it runs or after. Returns false, and writes nothing, where `folder` holds no sweep.
bool rebuild_tables(const std::filesystem::path& folder);

}  // namespace posweep
