#include "launch/cli/commands/checkpoint_arguments.h"
#include "trainer/tools/interchange/interchange.h"

namespace posweep {

Command import_command() {
  return {
      .name = "import",
      .summary = "Make a checkpoint of a Hugging Face GPT-2 or Llama folder, or of an export",
      .arguments = {{"FOLDER", "", "With config.json and model.safetensors", /*required=*/true},
                    {"--out", "DIR", "A new folder for the checkpoint", /*required=*/true},
                    trust_argument()},
      .run = [](const Invocation& given) {
        read_trust(given);
        return on_one_rank([&] { return import_model(given.text("FOLDER"), given.text("--out")); });
      }};
}

}  // namespace posweep
