#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "trainer/checkpoint.h"
#include "trainer/journal.h"

namespace posweep {

/// Offers the run's checkpoints to `load`, newest first, until one loads on every rank, and returns
/// its header. A damaged one gets a warning and is renamed, so that it never counts among the ones
/// that are kept. A newer format, or another run's checkpoint, is an AgreedFailure.
std::optional<CheckpointHeader> resume(
    const RunFolder& folder, const std::string& run_id, Team team, Journal& journal,
    const std::function<void(const std::filesystem::path&, const CheckpointHeader&)>& load);

/// "ranks 2 -> 3, threads 4 -> 2"; empty where the two agree.
std::string describe_changes(const Config& before, const Config& after);

}  // namespace posweep
