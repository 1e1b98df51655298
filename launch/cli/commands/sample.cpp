#include "launch/cli/commands/checkpoint_arguments.h"

namespace posweep {
namespace {

std::vector<EvalOption> sample_options() {
  return {{{"--prompt", "TEXT", "The text to go on from"}, "sample_prompt"},
          {{"--tokens", "N", "Tokens to generate (200)"}, "sample_tokens"},
          {{"--temperature", "T", "Divides the logits; 0 takes the likeliest token (1)"},
           "sample_temperature"},
          {{"--top-k", "K", "Draw from the K likeliest tokens; 0 for all (0)"}, "sample_top_k"}};
}

int sample(const Invocation& given) {
  return on_one_rank([&] {
    ModelRequest model = read_model_request(given, sample_options(), *single_process());
    const Config tokens = Config::integer(200).located({given.text("CHECKPOINT")});
    model.changes = Config::map({{"eval", Config::map({{"sample_tokens", tokens}})}})
                        .merged_with(model.changes);
    return sample_checkpoint(model, given.integer("--seed", 1));
  });
}

}  // namespace

Command sample_command() {
  return {.name = "sample",
          .summary = "Generate text from a checkpoint",
          .arguments = model_arguments({{"--seed", "N", "Of the draws (1)"}}, sample_options()),
          .run = sample};
}

}  // namespace posweep
