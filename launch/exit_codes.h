#pragma once

#include <exception>
#include <functional>

#include "dist/communicator.h"

namespace posweep {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitStopped = 75;  // EX_TEMPFAIL: the same command goes on from here

/// kExitBadInput for an InputError, on whichever rank it began, else kExitFailed.
int exit_code_of(const std::exception& error);

/// Throws where what was printed to stdout could not be written.
void flush_output();

/// Runs `work` on this rank, and returns kExitDone. An AgreedFailure, or an InputError that every
/// rank meets, is reported by rank 0 and gives its code on all. Any other fault ends the job.
int on_all_ranks(Communicator& world, const std::function<void()>& work);

/// Whether world_mismatch() finds one, which is then reported once.
bool reject_world(const Communicator& world, int expected = 0);

}  // namespace posweep
