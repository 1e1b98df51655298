#include <fmt/format.h>

#include "datasets/formats/json.h"
#include "datasets/prepare/tokenizer_choice.h"
#include "support/files.h"
#include "support/hash.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/run_spec.h"
#include "trainer/tools/interchange/converter.h"
#include "trainer/tools/interchange/interchange.h"
#include "trainer/tools/interchange/new_folder.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// Takes the place of the data's fingerprint in the run's id.
std::string hash_of_weights(const Transformer& model) {
  Sha256 hash;
  for (const auto& slot : model.parameters()) {
    // Ids hash the blocks' matrices as [inputs, outputs], the layout of GPT-2's files.
    const at::Tensor values =
        slot->role == Role::matrix ? slot->tensor.t().contiguous() : slot->tensor;
    hash.update(values.const_data_ptr(), values.nbytes());
  }
  return hash.finish();
}

std::shared_ptr<const Tokenizer> find_tokenizer(const fs::path& folder, const Config& config) {
  if (fs::exists(folder / "tokenizer.json") ||
      (fs::exists(folder / "vocab.json") && fs::exists(folder / "merges.txt"))) {
    TokenizerChoice choice = TokenizerChoice::find(Config::text(fs::absolute(folder).string()));
    choice.end_of_text = Config::text("declared");
    if (config.find("posweep") != nullptr) {  // An export declares the very token of its run.
      choice.end_of_text = Config::text(choice.named_end_of_text());
    }
    const auto tokenizer = choice.load();
    const auto id = choice.end_of_text_id(tokenizer.get(), tokenizer->vocabulary_size());
    return id ? with_end_of_text(tokenizer, *id) : tokenizer;
  }
  // An export keeps a tokenizer that is not BPE in posweep's own format.
  const Config* exported = config.find("posweep");
  return exported == nullptr ? nullptr
                             : stored_tokenizer(folder, exported->at("run_id").as_text("run_id"));
}

}  // namespace

std::string import_model(const std::string& name, const fs::path& path, const fs::path& out) {
  NewFolder written(out);
  const TemporaryFolder scratch(out);
  const fs::path folder =
      fs::exists(path)
          ? path
          : fs::path(run_converter("fetch", name, scratch.path()).at("folder").scalar());
  if (!fs::is_regular_file(folder / "config.json")) {
    throw InputError({folder.string()}, "this is no folder with a config.json");
  }
  const auto tokenizer = find_tokenizer(folder, load_json(folder / "config.json"));
  const Config reply = run_converter("import", folder, scratch.path());
  const RunSpec spec = read_run_spec(reply.at("settings"));
  const std::int64_t vocabulary_size = reply.at("vocabulary_size").as_integer("vocab_size");
  if (tokenizer && tokenizer->vocabulary_size() > vocabulary_size) {
    throw InputError({folder.string()},
                     fmt::format("the tokenizer has {} ids, but the model's vocab_size is {}",
                                 tokenizer->vocabulary_size(), vocabulary_size));
  }

  const Replicas replicas(spec, vocabulary_size, {}, at::kCPU);
  load_checkpoint(scratch.path() / "weights.h5", replicas);
  fs::remove(scratch.path() / "weights.h5");  // so that the disk never holds the model twice
  const CheckpointHeader header{
      .vocabulary_size = vocabulary_size,
      .run_id = run_id(spec, hash_of_weights(replicas.model())),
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
