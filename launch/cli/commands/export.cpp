#include "launch/cli/commands/checkpoint_arguments.h"
#include "trainer/tools/interchange/interchange.h"

namespace posweep {

Command export_command() {
  return {.name = "export",
          .summary = "Write a checkpoint as safetensors; as Hugging Face's GPT-2 where it is one",
          .arguments = {checkpoint_argument(),
                        {"--out", "DIR", "A new folder for the model", /*required=*/true}},
          .run = [](const Invocation& given) {
            return on_one_rank([&] {
              return export_model(given.text("CHECKPOINT"), given.text("--out"), given.encodings);
            });
          }};
}

}  // namespace posweep
