#pragma once

#include <filesystem>

#include "datasets/corpus.h"
#include "datasets/prepare/recipe.h"

namespace posweep {

/// Tokenizes a recipe's files into `work`, continuing what an earlier call left there, and leaves
/// a complete prepared folder. With an empty path it works in memory, silently.
Corpus build_corpus(const Recipe& recipe, const std::filesystem::path& work, int threads);

}  // namespace posweep
