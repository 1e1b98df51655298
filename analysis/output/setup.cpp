#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/output/format.h"
#include "analysis/output/methods.h"
#include "analysis/verdicts/warnings.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

void add_once(std::vector<std::string>& items, const std::string& item) {
  if (std::ranges::count(items, item) == 0) {
    items.push_back(item);
  }
}

/// For each setting, all the values that it has among some runs.
class Values {
 public:
  Values(const Findings& findings, const std::function<bool(const GridPoint&)>& is_wanted) {
    for (const Run& run : findings.results.runs()) {
      if (is_wanted(run.grid_point) && run.counts()) {
        const Settings& settings = findings.measurements.settings_of(run);
        for (const auto& [key, value] : settings) {
          add_once(values_[key == "model.head_width" ? "head width" : key], value);
        }
        if (!settings.contains("model.head_width")) {
          add_ratio(settings, "head width", "model.width", "model.heads");
        }
        add_ratio(settings, "feed-forward ratio", "model.ffn_width", "model.width");
        add_ratio(settings, "heads per key", "model.heads", "model.kv_heads");
        add_once(values_["budget"], run.budget);
        add_once(values_["body"], human_count(run.non_embedding_params));
      }
    }
  }

  bool known() const { return values_.contains("model.width"); }
  auto keys() const { return std::views::keys(values_); }
  /// "64", or "64 or 128".
  std::string operator()(const std::string& key) const {
    return values_.contains(key) ? join(values_.at(key), " or ") : "";
  }
  /// The same, with each number put into words.
  std::string each(const std::string& key, std::string (*words)(double)) const {
    std::vector<std::string> texts = split((*this)(key), ' ');
    for (std::string& text : texts) {
      text = parse_number(text) ? words(parse_number(text).value_or(0)) : text;
    }
    return join(texts, " ");
  }
  /// Adds a phrase with the setting's value for {}, unless every run has the value `off`.
  void add(std::vector<std::string>& items, const std::string& key, const std::string& off,
           const std::string& words) const {
    if (const std::string value = (*this)(key); !value.empty() && value != off) {
      const bool mixed = std::ranges::count(values_.at(key), off) > 0;
      items.push_back(fmt::format(fmt::runtime(words), value) + (mixed ? " (in some runs)" : ""));
    }
  }

 private:
  void add_ratio(const Settings& settings, const char* name, const char* above, const char* below) {
    if (settings.contains(above) && settings.contains(below)) {
      add_once(values_[name],
               fmt::format("{:.3g}", parse_number(settings.at(above)).value_or(0) /
                                         parse_number(settings.at(below)).value_or(1)));
    }
  }

  std::map<std::string, std::vector<std::string>> values_;
};

/// The sweep file's words, as papers spell them.
std::string spelled(const std::string& values) {
  static const std::map<std::string, std::string> kSpellings = {
      {"layernorm", "LayerNorm"}, {"rmsnorm", "RMSNorm"}, {"gelu", "GELU"},   {"gelu_tanh", "GELU"},
      {"relu", "ReLU"},           {"silu", "SiLU"},       {"geglu", "GEGLU"}, {"swiglu", "SwiGLU"},
      {"adamw", "AdamW"},         {"muon", "Muon"}};
  std::vector<std::string> words = split(values, ' ');
  for (std::string& word : words) {
    word = kSpellings.contains(word) ? kSpellings.at(word) : word;
  }
  return join(words, " ");
}

std::string share_or_steps(double value) {
  return value > 0 && value < 1 ? fmt::format("{:g}% of the steps", 100 * value)
                                : counted(static_cast<std::size_t>(value), "step");
}

std::string describe_recipe(const Values& of, const std::string& name) {
  std::vector<std::string> block = {
      fmt::format("{} ({}-norm)", spelled(of("model.norm")), of("model.norm_place")),
      spelled(of("model.activation"))};
  of.add(block, "model.bias", "true", "no biases");
  of.add(block, "model.tie_embeddings", "false", "a head tied to the token table");
  of.add(block, "model.scale_embeddings", "false", "embeddings scaled by the root of the width");
  of.add(block, "model.scale_scores", "true", "unscaled scores");
  of.add(block, "model.parallel_residual", "false", "a parallel residual");
  of.add(block, "model.qk_norm", "false", "QK-norm");
  of.add(block, "model.kv_heads", of("model.heads"), "{} heads of keys and values");
  of.add(block, "model.window", "0", "a window of {}");
  of.add(block, "model.document_mask", "false", "attention within documents");
  of.add(block, "model.sinks", "false", "attention sinks");
  of.add(block, "model.canon", "false", "Canon layers");
  of.add(block, "model.adaptive_cutoffs", "[]", "an adaptive input and softmax");
  of.add(block, "model.dropout", "0", "dropout of {}");
  of.add(block, "model.attention_dropout", "0", "attention dropout of {}");
  of.add(block, "model.activation_dropout", "0", "activation dropout of {}");
  of.add(block, "model.init", "", "the {} initialisation");
  const std::string optimizer = of("train.optimizer");
  std::vector<std::string> training = {
      optimizer == "nesterov" ? fmt::format("Nesterov momentum of {}", of("train.momentum"))
                              : fmt::format("{} (betas {} and {})", spelled(optimizer),
                                            of("train.beta1"), of("train.beta2"))};
  of.add(training, "train.parametrization", "standard", "muP with CompleteP's rules for depth");
  of.add(training, "train.weight_decay", "0", "weight decay of {}");
  of.add(training, "train.clip", "0", "gradients clipped at {}");
  of.add(training, "train.precision", "", "matrix products in {}");
  std::string text = fmt::format(
      "{} Transformers with {}, trained on the {} objective with {}. Batches have {} tokens, and "
      "the budget is {}. The learning rate warms up over {}, and then follows a {} schedule",
      name.empty() ? "The models are" : "The recipe " + name + " has", listed(block),
      of("train.objective"), listed(training), of("train.batch_tokens"), of("budget"),
      of.each("train.warmup", share_or_steps), of("train.decay"));
  if (of("train.decay") == "wsd") {
    text += fmt::format(": constant, then linear over the last {}",
                        of.each("train.decay_share", share_or_steps));
  }
  text += of("train.decay") == "constant"
              ? "."
              : fmt::format(", down to {} of its peak.", of("train.final_lr_ratio"));
  return text + (of("parent.tokens").empty()
                     ? ""
                     : fmt::format(" Some runs continue from the weights of others, after {} "
                                   "tokens, with a new optimizer and schedule.",
                                   of("parent.tokens")));
}

std::string way_of_choosing(const std::string& search, double lr) {
  std::vector<std::string> parts;
  for (const std::string& part : split(search, ';')) {
    const std::string key(trim(part.substr(0, part.find(':'))));
    const std::string how = part.substr(std::min(part.find(':'), part.size() - 1) + 1);
    if (key.starts_with("by ")) {
      parts.back() += ", judged " + key;
    } else if (!key.empty()) {
      parts.push_back((key == "lr" ? "the learning rate" : key.substr(key.find('.') + 1)) +
                      (how.empty() || how == " auto" ? "" : " (" + std::string(trim(how)) + ")"));
    }
  }
  std::string way = search.empty() ? "" : "tuned for " + listed(parts);
  if (!search.starts_with("lr") && lr > 0) {
    way += fmt::format("{}trained at a fixed rate of {:g}", way.empty() ? "" : " and ", lr);
  }
  return way;
}

std::string describe_tuning(const Results& results) {
  std::map<std::string, std::vector<std::string>> encodings_by_way;
  std::vector<std::string> carried;
  for (const Run& run : results.runs()) {
    if (!run.counts()) {
      continue;
    }
    const Cell& trials = results.trials(run.grid_point, run.encoding);
    const std::string search = run.search.empty() && !trials.empty() ? "lr" : run.search;
    const std::string way = way_of_choosing(search, run.lr);
    if (!way.empty() && (results.notes().tells_tuning || !search.empty())) {
      add_once(encodings_by_way[way], results.encodings()[run.encoding]);
    }
    for (const Axis axis : kAxes) {
      if (!trials.empty() && trials[0]->grid_point[axis] != run.grid_point[axis]) {
        add_once(carried, results.describe(trials[0]->grid_point, axis));
      }
    }
  }
  std::string text;
  bool any_tuned = false;
  for (const auto& [way, names] : encodings_by_way) {
    const bool all = names.size() == results.encodings().size() && encodings_by_way.size() == 1;
    text += fmt::format("{} {} {}. ", all ? "Every encoding" : "Runs of " + listed(names),
                        all ? "was" : "were", way);
    any_tuned = any_tuned || way.starts_with("tuned");
  }
  if (std::ranges::any_of(results.runs(), &Run::tuning)) {
    text +=
        "Tuning went by the validation loss unless another metric is named, on seeds that enter no "
        "comparison. ";
    const auto is_automatic = [](const Run& run) { return run.search.starts_with("lr: auto;"); };
    text +=
        std::ranges::any_of(results.runs(), is_automatic)
            ? "The search was Bayesian optimization, with the same limit on runs for every rival. "
            : "";
    text += std::ranges::any_of(results.runs(), &Run::challenged)
                ? "Pairs that seemed to reverse were tuned again at both ends. "
                : "";
  } else if (any_tuned) {
    text += "The seeds that chose the rates also enter the comparisons. ";
  }
  if (!carried.empty()) {
    text += fmt::format("Values tuned at {} were carried over to the other conditions.",
                        listed(carried));
  }
  return text;
}

}  // namespace

std::string chosen_values(const Findings& findings) {
  constexpr std::size_t kMaxNamed = 8;
  const GridPoint& grid_point = findings.headline_slice.grid_point();
  std::vector<std::string> choices;
  for (std::size_t encoding = 0; encoding < findings.results.encodings().size(); ++encoding) {
    const Cell& cell = findings.results.cell(grid_point, encoding);
    if (!cell.empty() && !cell[0]->search.empty() && cell[0]->lr > 0) {
      const std::string& options = cell[0]->options;
      choices.push_back(fmt::format("{} lr={:g}{}{}", findings.name(encoding), cell[0]->lr,
                                    options.empty() ? "" : " ", options));
    }
  }
  return choices.empty()
             ? ""
             : fmt::format("Tuned values at {}: {}.", findings.results.describe(grid_point),
                           first_few(choices, kMaxNamed, "; "));
}

std::string pretrained_models(const Findings& findings) {
  const std::string models = Values(findings, [](const GridPoint&) { return true; })("parent.from");
  return models.empty() ? ""
                        : fmt::format(
                              "Runs start from the weights of {}, so seeds vary only the order of "
                              "the data and any new parameters, not pretraining.",
                              models);
}

std::string ladder_changes(const Findings& findings) {
  const auto& ends = findings.headline_slice.headline;
  if (!ends || ends->axis != Axis::size) {
    return {};
  }
  const Values from(findings, [&](const GridPoint& at) { return at == ends->from; });
  const Values to(findings, [&](const GridPoint& at) { return at == ends->to; });
  std::vector<std::string> changes;
  for (const std::string& key : from.keys()) {
    // These have a sentence of their own, or are counted as ratios.
    const bool elsewhere = key == "model.width" || key == "model.ffn_width" ||
                           key == "model.kv_heads" || key == "train.lr" ||
                           key == "train.step_seconds" || key == "body" || key == "budget" ||
                           key.starts_with("encoding.") || key.starts_with("parent.");
    if (!elsewhere && to.known() && from(key) != to(key)) {
      changes.push_back(fmt::format("{} from {} to {}", key, from(key), to(key)));
    }
  }
  return changes.empty() ? ""
                         : fmt::format("Beside the width, the ladder changes {}.", listed(changes));
}

std::vector<std::string> setup_paragraphs(const Findings& findings) {
  const auto for_each_level = [&](Axis axis, const auto& describe) {
    std::vector<std::string> texts;
    for (std::size_t level = 0; level < findings.results.levels(axis).size(); ++level) {
      const Values of(findings, [&](const GridPoint& at) { return at[axis] == level; });
      if (of.known()) {
        texts.push_back(describe(of, findings.results.levels(axis)[level]));
      }
    }
    return join(texts, " ");
  };
  std::vector<std::string> paragraphs = {
      for_each_level(
          Axis::size,
          [](const Values& of, const std::string& name) {
            return fmt::format(
                "Size {} has a depth of {}, a width of {}, {} head{} and {} non-embedding "
                "parameters.",
                name, of("model.layers"), of("model.width"), of("model.heads"),
                of("model.heads") == "1" ? "" : "s", of("body"));
          }),
      for_each_level(Axis::recipe, describe_recipe),
      for_each_level(Axis::dataset,
                     [](const Values& of, const std::string& name) {
                       const std::string tokenizer = of("parent.from").empty()
                                                         ? of("dataset.tokenizer")
                                                         : "of " + of("parent.from");
                       return fmt::format(
                           "The dataset {} is read in windows of {} tokens{}.", name, of("seq_len"),
                           tokenizer.empty() ? "" : " of the tokenizer " + tokenizer);
                     }),
      pretrained_models(findings), describe_tuning(findings.results)};
  std::erase(paragraphs, "");
  return paragraphs;
}

}  // namespace posweep::analysis
