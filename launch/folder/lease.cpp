#include "launch/folder/lease.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

fs::path leases_of(const RunFolder& run) { return run.path() / "leases"; }

std::string newest_checkpoint(const RunFolder& run) {
  if (fs::exists(run.final_weights_path())) {
    return run.final_weights_path().filename().string();
  }
  const auto checkpoints = run.checkpoints();
  return checkpoints.empty() ? "" : checkpoints.front().filename().string();
}

}  // namespace

LeaseView view_lease(const RunFolder& run, const Claimant& asker) {
  return newest_lease(leases_of(run), asker, [&] { return newest_checkpoint(run); });
}

std::unique_ptr<Lease> claim_run(const RunFolder& run, const LeaseView& seen,
                                 const Claimant& claimant, int ranks, double lifetime) {
  return Lease::claim(leases_of(run), seen, claimant,
                      {.lifetime = lifetime, .ranks = ranks, .checkpoint = newest_checkpoint(run)});
}

fs::path signal_note(const RunFolder& run, std::int64_t lease_number, int rank) {
  return signal_note_in(leases_of(run), lease_number, rank);
}

void reset_crash_count(const RunFolder& run) {
  if (const LeaseView seen = view_lease(run, this_process()); seen.crashes > 0) {
    mark_released(leases_of(run), seen.number);
  }
}

}  // namespace posweep
