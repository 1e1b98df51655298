#include <fmt/format.h>

#include <algorithm>

#include "support/files.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/tools/interchange/converter.h"
#include "trainer/tools/interchange/interchange.h"
#include "trainer/tools/interchange/new_folder.h"
#include "trainer/tools/stored_model.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// The fields of `Run` in python/posweep/interchange/run.py.
Config describe(const CheckpointHeader& header, const RunSpec& spec, const Tokenizer* tokenizer,
                bool own_names) {
  std::vector<Config> windows(spec.windows.size());
  std::ranges::transform(spec.windows, windows.begin(), Config::integer);
  const auto end_of_text = tokenizer == nullptr ? std::nullopt : tokenizer->end_of_text();
  return Config::map({{"run_id", Config::text(header.run_id)},
                      {"step", Config::integer(header.step)},
                      {"vocabulary_size", Config::integer(header.vocabulary_size)},
                      {"end_of_text", end_of_text ? Config::integer(*end_of_text) : Config()},
                      {"settings", spec.resolved},
                      {"changed", spec.identity},
                      {"windows", Config::list(windows)},
                      {"own_names", Config::flag(own_names)},
                      {"has_evaluation_options",
                       Config::flag(spec.evaluation_identity.find("encoding") != nullptr)}});
}

/// Writes a BPE as `transformers` reads it. The converter then edits tokenizer.json.
void write_bpe(const fs::path& out, const Tokenizer& tokenizer) {
  write_file(out / "tokenizer.json", tokenizer.saved());
  // This class takes tokenizer.json as it is, whatever the model's type.
  Config config = Config::map({{"tokenizer_class", Config::text("PreTrainedTokenizerFast")}});
  if (const auto id = tokenizer.end_of_text()) {
    config.set("eos_token", Config::text(std::string(tokenizer.token_text(*id))));
  }
  write_file(out / "tokenizer_config.json", config.json());
}

}  // namespace

std::string export_model(const fs::path& checkpoint, const fs::path& out, bool own_names) {
  const StoredModel stored(checkpoint, Config::map({{"device", Config::text("cpu")}}));
  const CheckpointHeader& header = stored.header();
  const RunSpec spec = read_run_spec(header.config);
  // A document mask is part of the model, and only the tokenizer tells where documents end.
  const auto tokenizer = spec.model.document_mask ? stored.tokenizer(1) : stored.stored_tokenizer();
  NewFolder folder(out);
  // Loading refuses weights that are damaged or do not fit the settings, so Python need not check.
  stored.load(*open_device(stored.spec().device_request(), {}), 1, 1);

  const TemporaryFolder scratch(out);
  write_file(scratch.path() / "run.json",
             describe(header, spec, tokenizer.get(), own_names).json());
  store_tokenizer(out, header.run_id, tokenizer.get());
  if (tokenizer && tokenizer->kind() == "bpe") {
    write_bpe(scratch.path(), *tokenizer);
  }
  const Config reply = run_converter("export", stored.path(), scratch.path());
  // config.json comes last, since it is what makes the folder a model.
  for (const Config& name : reply.at("files").items()) {
    PendingFile file(out / name.scalar());
    fs::rename(scratch.path() / name.scalar(), file.temporary_path());
    file.commit();
  }
  folder.keep();
  return fmt::format("wrote {}{}, {}", out.string(), tokenizer ? "" : " without a tokenizer",
                     reply.at("summary").scalar());
}

}  // namespace posweep
