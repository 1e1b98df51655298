#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "launch/folder/tracker.h"

namespace posweep {

/// Whether this row of a run's metrics may differ from what the sweep now asks for. Of an outdated
/// run, two kinds of row still stand: the validation losses, which its loss key vouches for, and
/// the scores that a user added, which are on the split `test` under names of their own.
inline bool is_stale(const RunView& view, std::string_view split, std::string_view protocol,
                     std::string_view metric) {
  constexpr std::array kLosses = {"loss", "perplexity", "word_perplexity", "bits_per_byte",
                                  "scored_tokens"};
  const bool stands = std::ranges::count(kLosses, metric) > 0
                          ? split == "valid" && protocol == view.state.protocol
                          : split == "test";
  return view.outdated && !stands;
}

}  // namespace posweep
