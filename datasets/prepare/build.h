#pragma once

#include <filesystem>
#include <optional>

#include "datasets/corpus.h"
#include "datasets/prepare/corpus_spec.h"

namespace posweep {

/// Tokenizes a corpus's files into `work`, continuing what an earlier call left there, and leaves
/// a complete prepared folder.
Corpus build_corpus(const CorpusSpec& spec, const std::filesystem::path& work, int threads);

struct CorpusSample {
  Corpus corpus;
  bool whole = false;  // whether it is what build_corpus gives
};

/// Tokenizes at most `tokens` a split, silently and in memory. All files must be on the disk.
CorpusSample sample_corpus(const CorpusSpec& spec, std::int64_t tokens);

}  // namespace posweep
