#include "launch/cli/commands/checkpoint_arguments.h"
#include "trainer/tools/interchange/interchange.h"

namespace posweep {

Command import_command() {
  return {
      .name = "import",
      .summary = "Make a checkpoint of a GPT-2, GPT-NeoX, Llama, SmolLM or Qwen 3, or of an export",
      .arguments = {{"MODEL", "", "A folder with model.safetensors, or a name on the Hub",
                     /*required=*/true},
                    {"--out", "DIR", "A new folder for the checkpoint", /*required=*/true},
                    trust_argument()},
      .run = [](const Invocation& given) {
        read_trust(given);
        return on_one_rank([&] {
          return import_model(given.text("MODEL"), given.text("MODEL"), given.text("--out"));
        });
      }};
}

}  // namespace posweep
