#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "support/lease.h"
#include "trainer/run/run_folder.h"

// Only the holder of the newest lease in a run's leases/ may write to the run's folder.

namespace posweep {

/// A run is given up after its processes have crashed this often without a new checkpoint.
inline constexpr int kMaxCrashes = 3;

LeaseView view_lease(const RunFolder& run, const Claimant& asker);

/// Returns null if anyone has claimed or renewed the lease since `seen`. Creates the run's folder.
/// The lease expires `lifetime` seconds after its last renewal.
std::unique_ptr<Lease> claim_run(const RunFolder& run, const LeaseView& seen,
                                 const Claimant& claimant, int ranks, double lifetime);

/// The file in which a rank records that it was told to stop. A kill that follows is then no crash.
std::filesystem::path signal_note(const RunFolder& run, std::int64_t lease_number, int rank);

/// Lets a run that was given up be tried again.
void reset_crash_count(const RunFolder& run);

}  // namespace posweep
