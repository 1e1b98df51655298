#include "analysis/tables/columns.h"

#include <algorithm>
#include <cctype>

#include "analysis/axis.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

using Words = std::vector<std::string>;

/// Splits "metrics.valLoss" into metrics, val and loss. It gives at least one part, maybe empty.
Words words_of(std::string_view name) {
  std::string spaced;
  unsigned char last = ' ';
  for (const unsigned char c : name) {
    spaced += std::islower(last) != 0 && std::isupper(c) != 0 ? " " : "";
    spaced += std::isalnum(c) != 0 || c >= 0x80 ? static_cast<char>(c) : ' ';
    last = c;
  }
  Words words = split(lowercase(spaced), ' ');
  std::erase(words, "");
  return words.empty() ? Words(1) : words;
}

bool is_among(const std::string& word, std::string_view list) {
  return !word.empty() &&
         (" " + std::string(list) + " ").find(" " + word + " ") != std::string::npos;
}

/// Returns whether it removed any.
bool remove_words(Words& words, std::string_view list) {
  return std::erase_if(words, [&](const std::string& word) { return is_among(word, list); }) > 0;
}

}  // namespace

std::vector<std::string> our_columns() {
  std::vector<std::string> columns = {"run_id"};
  std::ranges::transform(kColumnAxes, std::back_inserter(columns), axis_name);
  columns.insert(columns.end(), {"encoding",
                                 "seed",
                                 "lr",
                                 "selected",
                                 "tuning",
                                 "params",
                                 "non_embedding_params",
                                 "status",
                                 "protocol",
                                 "tokens",
                                 "perplexity",
                                 "loss",
                                 "seconds",
                                 "flops",
                                 "epochs",
                                 "core_seconds",
                                 "tuned_options",
                                 "search_space",
                                 "cell_id",
                                 "tuning_cell_id",
                                 "seed_looks",
                                 "bigram_loss",
                                 "inherited_tokens"});
  return columns;
}

std::string key_of(std::string_view name) {
  std::string key = lowercase(trim(name));
  std::erase_if(key, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  return key;
}

bool has_word(std::string_view name, std::string_view list) {
  Words words = words_of(name);
  return remove_words(words, list);
}

HeldOut held_out_measure(std::string_view name) {
  const std::string key = key_of(name);
  if (is_among(key, "valloss validloss validationloss evalloss")) {
    return HeldOut::loss;
  }
  Words words = words_of(name);
  const bool validation = remove_words(words, "val valid validation eval evaluation dev");
  const bool test = remove_words(words, "test heldout held holdout");
  const bool loss = remove_words(words, "loss nll ce entropy");
  const bool perplexity = remove_words(words, "perplexity ppl");
  if (!(validation || test) || !(loss || perplexity)) {
    return HeldOut::no;
  }
  remove_words(words, "final last metrics summary epoch cross");
  if (test || !words.empty()) {
    return HeldOut::other;
  }
  return perplexity ? HeldOut::perplexity : HeldOut::loss;
}

bool names_progress(std::string_view name) {
  Words words = words_of(name);
  remove_words(words,
               "global trainer train training trained num n total seen input consumed final");
  return words.size() == 1 &&
         is_among(words[0],
                  "tokens step steps iter iters iteration iterations updates epoch epochs");
}

bool names_status(std::string_view name) { return is_among(words_of(name).back(), "state status"); }

bool names_outcome(std::string_view name) {
  return is_among(words_of(name).back(), "diverged failed crashed finished completed");
}

bool names_summary(std::string_view seed) {
  // A name that ends in a digit, such as mean-3, may well be a run's.
  return std::ranges::any_of(
             words_of(seed),
             [](const std::string& word) {
               return is_among(word,
                               "mean avg average median std sd stdev stddev stderr sem deviation");
             }) &&
         std::isdigit(static_cast<unsigned char>(seed.back())) == 0;
}

std::optional<Outcome> outcome_of(std::string_view status) {
  for (const auto& [outcome, words] :
       {std::pair(Outcome::done, "done finished complete completed success succeeded ok"),
        {Outcome::diverged, "diverged"},
        {Outcome::failed, "failed fail crashed error oom outofmemory nodefail"},
        {Outcome::unfinished,
         "pending queued scheduled waiting running stopped killed preempted preempting pruned "
         "timeout cancelled canceled interrupted aborted"}}) {
    if (is_among(key_of(status), words)) {
      return outcome;
    }
  }
  return std::nullopt;
}

}  // namespace posweep::analysis
