#pragma once

#include <cstdint>
#include <string>

#include "trainer/run/run_spec.h"

// How our settings and parameters correspond to those of GPT-2 in Hugging Face `transformers`.

namespace posweep {

inline constexpr std::string_view kGpt2Body = "transformer.";

/// A parameter's name there, without kGpt2Body. The blocks' matrices are stored transposed.
std::string gpt2_name(const std::string& name);

/// Its own keys of a config.json.
Config gpt2_config(const RunSpec& spec);

struct Gpt2Settings {
  Config run;  // for read_run_spec
  std::int64_t vocabulary_size = 0;
};

/// Reads a config.json. What we would compute otherwise than `transformers` is an InputError.
Gpt2Settings read_gpt2_config(const Config& config);

}  // namespace posweep
