#include <fmt/format.h>

#include "support/files.h"
#include "support/text.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/tools/interchange/hugging_face.h"
#include "trainer/tools/interchange/interchange.h"
#include "trainer/tools/interchange/new_folder.h"
#include "trainer/tools/interchange/safetensors.h"
#include "trainer/tools/stored_model.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kExportFormat = 1;

void write_tokenizer(const fs::path& out, const std::string& run_id, const Tokenizer* tokenizer) {
  if (tokenizer == nullptr || tokenizer->kind() != "bpe") {
    store_tokenizer(out, run_id, tokenizer);
    return;
  }
  write_file(out / "tokenizer.json", tokenizer->saved());
  // This class takes tokenizer.json as it is, whatever the model's type.
  Config config = Config::map({{"tokenizer_class", Config::text("PreTrainedTokenizerFast")}});
  if (const auto id = tokenizer->end_of_text()) {
    config.set("eos_token", Config::text(std::string(tokenizer->token_text(*id))));
  }
  write_file(out / "tokenizer_config.json", config.json());
}

}  // namespace

std::string export_model(const fs::path& checkpoint, const fs::path& out, bool own_names) {
  const StoredModel stored(checkpoint, Config::map({{"device", Config::text("cpu")}}));
  const CheckpointHeader& header = stored.header();
  const RunSpec& spec = stored.spec();
  const auto tokenizer = stored.stored_tokenizer();
  NewFolder folder(out);
  const Replicas replicas = stored.load(*open_device(spec.device_request(), {}), 1, 1);

  const Converted converted =
      own_names ? Converted() : to_hugging_face(spec, replicas.model(), tokenizer.get());
  const bool held = !converted.architecture.empty();
  Config config = held ? converted.config
                       : Config::map({{"model_type", Config::text("posweep")},
                                      {"vocab_size", Config::integer(header.vocabulary_size)}});
  config.set("posweep", Config::map({{"format", Config::integer(kExportFormat)},
                                     {"run_id", Config::text(header.run_id)},
                                     {"step", Config::integer(header.step)},
                                     {"settings", read_run_spec(header.config).resolved}}));
  write_safetensors(out / "model.safetensors",
                    held ? converted.tensors : own_tensors(replicas.model()));
  write_tokenizer(out, header.run_id, tokenizer.get());
  write_file(out / "config.json", config.json());
  folder.keep();
  return fmt::format("wrote {}{}, {}", out.string(), tokenizer ? "" : " without a tokenizer",
                     held ? "which transformers loads as " + converted.architecture
                          : fmt::format("with posweep's own names{}{}", own_names ? "" : ", since ",
                                        join(converted.obstacles, "; ")));
}

}  // namespace posweep
