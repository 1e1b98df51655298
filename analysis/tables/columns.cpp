#include "analysis/tables/columns.h"

#include <algorithm>
#include <cctype>

#include "analysis/axis.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kLosses = "loss nll ce xent perplexity ppl";
constexpr std::string_view kErrors = "bpb bpc bits error err wer cer mse mae rmse";
constexpr std::string_view kAccuracies = "acc accuracy em match f1 precision recall auc auroc";
constexpr std::string_view kScores = "bleu rouge rouge1 rouge2 chrf meteor mcc";
/// With one of these, a name is of something derived from its metric: acc_stderr, loss_drop.
constexpr std::string_view kDerived =
    "std stderr sd variance rank gap diff delta change drop gain increase decrease reduction "
    "degradation improvement neg negative minus inverse false miss non not free time ms seconds "
    "latency cost steps grad scale weight";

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
                                 "variant",
                                 "challenged",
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

std::string_view without_task(std::string_view name) { return name.substr(name.rfind('/') + 1); }

std::optional<bool> direction_of(std::string_view name) {
  const std::string_view own = without_task(name);
  const bool higher = has_word(own, kAccuracies) || has_word(own, kScores) ||
                      key_of(own).starts_with("pass@") || key_of(own).starts_with("passat");
  const bool lower =
      has_word(own, kLosses) || has_word(own, kErrors) || key_of(own).ends_with("crossentropy");
  if (higher == lower || has_word(own, kDerived) || (lower && has_word(own, "score"))) {
    return std::nullopt;
  }
  return higher;
}

bool names_accuracy(std::string_view name) {
  return direction_of(name) == true && has_word(without_task(name), kAccuracies);
}

bool is_by_problem_size(std::string_view name) {
  return names_accuracy(name) && name != "needle_accuracy";
}

bool names_other_measure(std::string_view name) {
  // TensorBoard puts the metric first, as in Accuracy/test.
  const std::string_view own = direction_of(name) ? without_task(name) : name;
  return has_word(own, kAccuracies) || has_word(own, kScores) || has_word(own, kErrors) ||
         has_word(own, "score reward pass top top1 top5") ||
         (has_word(name, "train training") && held_out_measure(name) == HeldOut::no);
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
  if (!(validation || test) || !(loss || perplexity || has_word(name, "bpb bpc bits"))) {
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
               "global trainer train training trained num n total seen input consumed final "
               "completed processed done elapsed "
               "k m b millions billions");
  // A limit on tokens is more often one of generation or of a batch.
  remove_words(words, has_word(name, "steps iters epochs") ? "max" : "");
  return words.size() == 1 &&
         is_among(words[0],
                  "tokens step steps iter iters iteration iterations updates epoch epochs");
}

bool names_status(std::string_view name) { return is_among(words_of(name).back(), "state status"); }

bool names_params(std::string_view name) {
  Words words = words_of(name);
  remove_words(words, "n num number of total count model");
  return words.size() == 1 && is_among(words[0], "param params nparams parameter parameters");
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
        {Outcome::unmeasured, "abandoned"},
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

std::optional<Outcome> outcome_flagged_by(std::string_view name) {
  const std::string last = words_of(name).back();
  const bool diverged = is_among(last, "diverged nan");
  const bool good = is_among(last, "finished completed complete done succeeded") ||
                    is_among(key_of(name), "success ok");
  const bool bad = is_among(last,
                            "failed failure crashed crash oom killed preempted aborted "
                            "interrupted cancelled canceled") ||
                   is_among(key_of(name), "error exception exitcode returncode timedout");
  if (!diverged && !good && !bad) {
    return std::nullopt;
  }
  if (good != has_word(name, "not no")) {
    return Outcome::done;
  }
  return diverged ? Outcome::diverged : Outcome::failed;
}

}  // namespace posweep::analysis
