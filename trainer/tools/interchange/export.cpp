#include <fmt/format.h>

#include <cmath>

#include "support/files.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/tools/interchange/gpt2.h"
#include "trainer/tools/interchange/interchange.h"
#include "trainer/tools/interchange/new_folder.h"
#include "trainer/tools/interchange/safetensors.h"
#include "trainer/tools/stored_model.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kExportFormat = 1;

using NamedTensors = std::map<std::string, at::Tensor>;

NamedTensors own_tensors(const Transformer& model) {
  NamedTensors tensors;
  for (const auto& slot : model.parameters()) {
    tensors[slot->name] = slot->tensor;
  }
  return tensors;
}

NamedTensors gpt2_tensors(const Transformer& model, const ModelOptions& options) {
  // GPT-2 does not scale its embeddings, so the table takes the factor. A tied head would take it
  // too, which the final norm undoes.
  const double scale = options.scale_embeddings ? std::sqrt(static_cast<double>(options.width)) : 1;
  NamedTensors tensors;
  for (const auto& slot : model.parameters()) {
    at::Tensor values = slot->role == Role::matrix ? slot->tensor.t() : slot->tensor;
    if (slot->name == "embedding.weight") {
      values = values * scale;
    } else if (slot->name.starts_with("final_norm.") && options.tie_embeddings) {
      values = values / scale;
    }
    const std::string name =
        std::string(slot->name == "head.weight" ? "" : kGpt2Body) + gpt2_name(slot->name);
    tensors[name] = values;
    if (!options.bias && (slot->role == Role::matrix || slot->role == Role::other)) {
      tensors[name.substr(0, name.rfind('.')) + ".bias"] = values.new_zeros({slot->shape[0]});
    }
  }
  return tensors;
}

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

std::string export_model(const fs::path& checkpoint, const fs::path& out,
                         const EncodingTable& encodings) {
  const StoredModel stored(checkpoint, Config::map({{"device", Config::text("cpu")}}), encodings);
  const CheckpointHeader& header = stored.header();
  const RunSpec& spec = stored.spec();
  const auto tokenizer = stored.stored_tokenizer();
  NewFolder folder(out);
  const Replicas replicas = stored.load(*open_device(spec.device_request(), {}), 1, 1);

  const std::string obstacle = beyond_gpt2(spec);
  Config config = obstacle.empty()
                      ? gpt2_config(spec, header.vocabulary_size, tokenizer.get())
                      : Config::map({{"model_type", Config::text("posweep")},
                                     {"vocab_size", Config::integer(header.vocabulary_size)}});
  config.set("posweep",
             Config::map({{"format", Config::integer(kExportFormat)},
                          {"run_id", Config::text(header.run_id)},
                          {"step", Config::integer(header.step)},
                          {"settings", read_run_spec(header.config, encodings).resolved}}));
  write_safetensors(out / "model.safetensors", obstacle.empty()
                                                   ? gpt2_tensors(replicas.model(), spec.model)
                                                   : own_tensors(replicas.model()));
  write_tokenizer(out, header.run_id, tokenizer.get());
  write_file(out / "config.json", config.json());
  folder.keep();
  return fmt::format("wrote {}{}, {}", out.string(), tokenizer ? "" : " without a tokenizer",
                     obstacle.empty()
                         ? "which transformers loads as GPT2LMHeadModel"
                         : "with posweep's own names, since GPT-2 has no such " + obstacle);
}

}  // namespace posweep
