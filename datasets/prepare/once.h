#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace posweep {

/// Returns when `folder` exists. If nobody has made it or is making it, `fill` is given a work
/// folder, which is then renamed to `folder`. Callers on any number of hosts wait for each other.
///
/// The work folder holds whatever a killed or failed earlier `fill` left. Only an InputError, which
/// another try would meet again, removes it. Work of another host is taken over after 18 heartbeats
/// without a sign of life.
void produce_once(const std::filesystem::path& folder,
                  const std::function<void(const std::filesystem::path& work)>& fill,
                  double heartbeat_seconds = 5);

/// Whether this is one of those work folders.
bool is_unfinished(const std::filesystem::path& folder);

/// Of the files directly in a folder, which others may be changing.
std::int64_t folder_bytes(const std::filesystem::path& folder);

}  // namespace posweep
