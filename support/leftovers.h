#pragma once

#include <filesystem>

namespace posweep {

/// Removes the PendingFiles and TemporaryFolders that killed processes left in a folder which
/// others may be writing to: those of this host's ended processes, and any that is a day old.
void remove_leftovers(const std::filesystem::path& folder);

}  // namespace posweep
