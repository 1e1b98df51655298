#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "datasets/tokenizer.h"
#include "support/config.h"
#include "trainer/run/run_spec.h"

// A size may come `from` a pretrained model. Its runs are then second stages of that model.

namespace posweep {

struct Pretrained {
  std::string name;  // as the sweep file has it
  std::filesystem::path checkpoint;
  RunSpec spec;
  std::int64_t vocabulary_size = 0;
  std::shared_ptr<const Tokenizer> tokenizer;  // may be null
  Config parent;                               // the section of a run's settings that names it

  /// What its weights compute with. Only the size's own entry and --set can change these.
  Config overrides() const;
  /// Its other settings that a run keeps unless the sweep says otherwise.
  Config preset() const;
  /// An entry of `encodings`, with the model's settings for each part that has the model's type.
  Config with_own_settings(const Config& encoding) const;
  /// Refuses data whose ids mean something else than they do to the model.
  void check_tokenizer(const Tokenizer* of_data) const;
};

/// `from` is a name on the Hub, a folder of `transformers`, or a checkpoint or its run's folder.
/// The first two are imported into the cache, once.
std::shared_ptr<const Pretrained> open_pretrained(const Config& from,
                                                  const std::filesystem::path& base);

/// Gives the datasets of a sweep `file` the tokenizer of its pretrained sizes, unless they name
/// one.
Config with_pretrained_tokenizer(Config file, const std::filesystem::path& base);

}  // namespace posweep
