#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "datasets/formats/json.h"
#include "datasets/tokenizers/bpe.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/run/run_folder.h"
#include "trainer/tools/interchange/gpt2.h"
#include "trainer/tools/interchange/interchange.h"
#include "trainer/tools/interchange/new_folder.h"
#include "trainer/tools/interchange/safetensors.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

using StoredTensors = std::map<std::string, StoredTensor>;

std::set<fs::path> weight_files(const fs::path& folder) {
  if (fs::exists(folder / "model.safetensors")) {
    return {folder / "model.safetensors"};
  }
  const fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index)) {
    throw InputError({folder.string()},
                     "there is no model.safetensors; weights in another format can be written "
                     "again with save_pretrained() of transformers");
  }
  const Config shards = load_json(index).at("weight_map");
  std::set<fs::path> files;
  for (const auto& [name, file] : shards.entries()) {
    files.insert(folder / fs::path(file.as_text(name)).filename());
  }
  return files;
}

/// By names without kGpt2Body, which only some files have. Older ones also hold the causal mask.
StoredTensors list_weights(const fs::path& folder, bool tied) {
  StoredTensors weights;
  for (const fs::path& file : weight_files(folder)) {
    for (const auto& [name, tensor] : list_safetensors(file)) {
      if (!name.ends_with(".attn.bias") && !name.ends_with(".attn.masked_bias")) {
        weights[name.substr(name.starts_with(kGpt2Body) ? kGpt2Body.size() : 0)] = tensor;
      }
    }
  }
  // Of a tied pair, safetensors keeps either name.
  if (const auto head = weights.find("lm_head.weight"); tied && head != weights.end()) {
    weights.try_emplace("wte.weight", head->second);
  }
  return weights;
}

/// Before any memory is taken on the word of config.json.
void require_match(const Transformer& model, StoredTensors weights, const fs::path& folder) {
  const auto reject = [&](const std::string& problem) {
    throw InputError({folder.string()}, "the weights do not fit config.json: " + problem);
  };
  for (const auto& slot : model.parameters()) {
    const std::string name = gpt2_name(slot->name);
    const auto found = weights.extract(name);
    if (found.empty()) {
      reject(name + " is missing");
    }
    const auto shape =
        slot->role == Role::matrix ? std::vector{slot->shape[1], slot->shape[0]} : slot->shape;
    if (found.mapped().shape != shape) {
      reject(fmt::format("{} has the shape [{}], not [{}]", name,
                         fmt::join(found.mapped().shape, ", "), fmt::join(shape, ", ")));
    }
  }
  weights.erase("lm_head.weight");  // a tied head may be stored all the same
  if (!weights.empty()) {
    reject(quote(weights.begin()->first) + " has no place in the model");
  }
}

/// Returns a hash of the values.
std::string copy_weights(const StoredTensors& weights, const Replicas& replicas) {
  Sha256 hash;
  for (const auto& slot : replicas.model().parameters()) {
    const StoredTensor& stored = weights.at(gpt2_name(slot->name));
    const at::Tensor values = stored.read();
    if (!values.isfinite().all().item<bool>()) {
      throw InputError({stored.file.string()},
                       quote(stored.name) + " has values that are not finite");
    }
    hash.update(values.const_data_ptr(), values.nbytes());
    slot->tensor.copy_(slot->role == Role::matrix ? values.t() : values);
  }
  const auto head = weights.find("lm_head.weight");
  if (replicas.spec().model.tie_embeddings && head != weights.end() &&
      !head->second.read().equal(weights.at("wte.weight").read())) {
    throw InputError({head->second.file.string()},
                     "lm_head.weight differs from wte.weight, but config.json ties them; set "
                     "tie_word_embeddings to false there");
  }
  return hash.finish();
}

std::shared_ptr<const Tokenizer> find_tokenizer(const fs::path& folder, const Config& config) {
  if (const fs::path file = folder / "tokenizer.json"; fs::exists(file)) {
    return bpe_tokenizer(parse_tokenizer_json(read_file(file), file.string()));
  }
  if (fs::exists(folder / "vocab.json") && fs::exists(folder / "merges.txt")) {
    return bpe_tokenizer(read_vocabulary_and_merges(folder / "vocab.json", folder / "merges.txt"));
  }
  const Config* exported = config.find("posweep");
  return exported == nullptr ? nullptr
                             : stored_tokenizer(folder, exported->at("run_id").as_text("run_id"));
}

}  // namespace

std::string import_model(const fs::path& folder, const fs::path& out) {
  if (!fs::is_regular_file(folder / "config.json")) {
    throw InputError({folder.string()},
                     "this is no folder with a config.json; download the model first, as with "
                     "`hf download openai-community/gpt2 --local-dir gpt2`");
  }
  const Config config = load_json(folder / "config.json");
  const auto [settings, vocabulary_size] = read_gpt2_config(config);
  const RunSpec spec = read_run_spec(settings);
  const StoredTensors weights = list_weights(folder, spec.model.tie_embeddings);
  require_match(Transformer(spec.model_spec(), vocabulary_size), weights, folder);
  const auto tokenizer = find_tokenizer(folder, config);
  if (tokenizer && tokenizer->vocabulary_size() > vocabulary_size) {
    throw InputError({folder.string()},
                     fmt::format("the tokenizer has {} ids, but the model's vocab_size is {}",
                                 tokenizer->vocabulary_size(), vocabulary_size));
  }

  NewFolder written(out);
  const Replicas replicas(spec, vocabulary_size, {}, at::kCPU);
  const CheckpointHeader header{
      .vocabulary_size = vocabulary_size,
      .run_id = run_id(spec, copy_weights(weights, replicas)),
      .config = spec.resolved,
      .execution = Config::map({{"imported_from", Config::text(fs::absolute(folder).string())}})};
  const auto alone = single_process();
  FailureSync failures(*alone);
  const fs::path checkpoint = RunFolder(out).final_weights_path();
  store_tokenizer(out, header.run_id, tokenizer.get());
  save_checkpoint(checkpoint, header, replicas, nullptr,
                  {*alone, *host_collectives(*alone), failures});
  written.keep();
  return fmt::format("wrote {}: {} layers of width {}, {} positions, {}", checkpoint.string(),
                     spec.model.layers, spec.model.width, spec.seq_len,
                     tokenizer ? "a " + tokenizer->kind() + " tokenizer" : "no tokenizer");
}

}  // namespace posweep
