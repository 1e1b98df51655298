#pragma once

#include <map>
#include <string>
#include <vector>

#include "datasets/tokenizer.h"
#include "trainer/model/transformer.h"
#include "trainer/run/run_spec.h"

// The classes of Hugging Face `transformers` that can hold a model exactly.

namespace posweep {

using NamedTensors = std::map<std::string, at::Tensor>;

struct Converted {
  std::string architecture;  // empty where no class holds the model
  Config config;
  NamedTensors tensors;
  std::vector<std::string>
      obstacles;  // "Llama has no such model.sinks", for the classes that do not
};

/// `tokenizer` may be null.
Converted to_hugging_face(const RunSpec& spec, const Transformer& model,
                          const Tokenizer* tokenizer);

NamedTensors own_tensors(const Transformer& model);

}  // namespace posweep
