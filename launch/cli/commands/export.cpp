#include "launch/cli/commands/checkpoint_arguments.h"
#include "trainer/tools/interchange/interchange.h"

namespace posweep {

Command export_command() {
  return {.name = "export",
          .summary =
              "Write a checkpoint as safetensors; for a class of Hugging Face's where one holds it",
          .arguments = {checkpoint_argument(),
                        {"--out", "DIR", "A new folder for the model", /*required=*/true},
                        {"--own-names", "", "Keep posweep's names, even where such a class exists"},
                        trust_argument()},
          .run = [](const Invocation& given) {
            read_trust(given);
            return on_one_rank([&] {
              return export_model(given.text("CHECKPOINT"), given.text("--out"),
                                  given.has("--own-names"));
            });
          }};
}

}  // namespace posweep
