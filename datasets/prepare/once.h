#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace posweep {

/// Returns when `folder`, which lies in the cache, exists. If nobody has made it or is making it,
/// `fill` is given a work folder, which is then renamed to `folder`. Callers on any number of hosts
/// wait for the one that holds the lease in the cache's leases/.
///
/// The work folder holds whatever a killed or failed earlier `fill` left. Only an InputError, which
/// another try would meet again, removes it.
void produce_once(const std::filesystem::path& folder,
                  const std::function<void(const std::filesystem::path& work)>& fill);

/// Whether this is one of those work folders.
bool is_unfinished(const std::filesystem::path& folder);

/// The total size of the files directly in a folder. Others may be changing them meanwhile.
std::int64_t folder_bytes(const std::filesystem::path& folder);

}  // namespace posweep
