#include "trainer/tools/chosen_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/corpus.h"
#include "datasets/source.h"
#include "datasets/utf8.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

std::string describe(const Tokenizer& tokenizer) {
  return fmt::format("{} with {} ids", tokenizer.kind(), tokenizer.vocabulary_size());
}

/// Compares what the ids mean, since one tokenizer can be stored in several ways.
void require_same(const Tokenizer& of_model, const Tokenizer& of_data, const std::string& name) {
  std::string difference;
  if (describe(of_model) != describe(of_data)) {
    difference = fmt::format("it is {}, not {}", describe(of_data), describe(of_model));
  }
  for (std::uint32_t id = 0; difference.empty() && id < of_model.vocabulary_size(); ++id) {
    if (of_model.token_text(id) != of_data.token_text(id)) {
      difference = fmt::format("its id {} is {}, not {}", id, quote(of_data.token_text(id)),
                               quote(of_model.token_text(id)));
    }
  }
  if (const auto end = of_model.end_of_text(); difference.empty() && end != of_data.end_of_text()) {
    difference = fmt::format("it ends documents otherwise than with end_of_text: {}",
                             end ? std::to_string(*end) : "usual");
  }
  if (!difference.empty()) {
    throw InputError(
        fmt::format("the tokenizer of the dataset {} is not the checkpoint's: {}. Give the dataset "
                    "the checkpoint's tokenizer, or score a file with --text, which uses it",
                    quote(name), difference));
  }
}

/// Returns a warning where the ids cannot be checked.
std::string check_ids(const StoredModel& model, const ChosenData& data, int threads) {
  const auto of_model = model.tokenizer(threads);
  const auto of_data = data.dataset->tokenizer();
  const std::int64_t rows = model.header().vocabulary_size;
  if (of_model && of_data) {
    require_same(*of_model, *of_data, data.name);
  }
  const std::int64_t ids = data.dataset->vocabulary_size();
  // A model's embedding table may be padded beyond its tokenizer's vocabulary.
  const bool filled_up = ids < rows && of_model && ids == of_model->vocabulary_size();
  if (ids != rows && !filled_up) {
    throw InputError(
        fmt::format("the dataset {} has a vocabulary of {} and the checkpoint one of "
                    "{}, so their tokenizers differ; give the dataset the checkpoint's",
                    quote(data.name), ids, rows));
  }
  return of_model && of_data
             ? ""
             : fmt::format(
                   "the {} has no tokenizer, so nothing shows that the ids of {} mean to "
                   "the model what they mean in the data",
                   of_model ? "dataset" : "checkpoint", quote(data.name));
}

ChosenData open_text(const StoredModel& model, const MeasureRequest& request, int threads) {
  const Location where{request.text.string()};
  if (!fs::exists(request.text) || fs::is_directory(request.text)) {
    throw InputError(where, "there is no such file");
  }
  if (model.spec().position_id_limits) {
    throw InputError(where, "text has no position ids, which the checkpoint's encoding needs");
  }
  std::string text = read_file(request.text);
  if (text.find('\0') != std::string::npos || repair_utf8(text) > 0) {
    throw InputError(where, "--text takes plain UTF-8 text; --dataset reads other formats");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  text.erase(0, text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  Corpus corpus{.tokenizer = model.tokenizer(threads)};
  if (!corpus.tokenizer) {
    throw InputError(where, "the checkpoint has no tokenizer to read this with; use --dataset");
  }
  std::vector<std::uint32_t> ids;
  try {
    corpus.tokenizer->encode_into(text, ids);
  } catch (const InputError& error) {
    throw InputError(where, error.what());
  }
  if (ids.size() < 2) {
    throw InputError(where, "the text has fewer than 2 tokens, so there is nothing to predict");
  }
  corpus.vocabulary_size = corpus.tokenizer->vocabulary_size();
  corpus.splits[request.split] = {
      .tokens = SharedBytes::own(pack_tokens(ids, token_width(corpus.vocabulary_size))),
      .count = std::ssize(ids)};
  return {dataset_from_corpus(std::move(corpus)), where.file};
}

}  // namespace

ChosenData choose_data(const StoredModel& model, const MeasureRequest& request,
                       const EvalOptions& options, int threads) {
  const bool trains_probes = options.probe.steps > 0;
  if (!request.text.empty()) {
    if (trains_probes) {
      throw InputError(
          "the position probe learns on a training split, which --text lacks; use --dataset, or "
          "switch the probe off with --steps 0");
    }
    return open_text(model, request, threads);
  }
  const bool own = request.dataset.is_null();
  if (own && model.header().dataset.is_null()) {
    throw InputError({model.path().string()},
                     "this checkpoint has no data of its own; give --dataset or --text");
  }
  const auto source =
      read_dataset_source(own ? model.header().dataset : request.dataset, fs::current_path());
  const std::int64_t length =
      std::max(model.spec().seq_len, trains_probes ? options.lengths.back() : 1);
  ChosenData data{source->prepare(length, threads), source->name()};
  if (!model.was_trained_on(*data.dataset)) {
    if (own) {
      throw InputError(fmt::format(
          "the dataset {} is no longer what the run was trained on, so the model may have seen "
          "the text that would be scored; restore its files, or name unseen text with --dataset "
          "or --text",
          quote(data.name)));
    }
    data.warning = check_ids(model, data, threads);
  }
  if (data.dataset->token_count(request.split) < 2) {
    throw InputError(fmt::format("the dataset {} has no {} split; give it {}_files, or use --text",
                                 quote(data.name), split_name(request.split),
                                 split_name(request.split)));
  }
  return data;
}

}  // namespace posweep
