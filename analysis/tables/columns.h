#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What other tools call the columns of a results table, and the states of a run.

namespace posweep::analysis {

/// The columns of results.csv that a report reads.
std::vector<std::string> our_columns();

/// "Seq Len", "seq-len" and "SeqLen" are all the column seq_len.
std::string key_of(std::string_view name);

/// Whether any word of the name is in `list`, which is separated by spaces.
bool has_word(std::string_view name, std::string_view list);

/// The part after the last slash. A task's name says nothing of its metric: recall/bits_per_byte.
std::string_view without_task(std::string_view name);
/// Whether higher is better, if the name tells: it does for test_acc and val_bpb, not core_score.
std::optional<bool> direction_of(std::string_view name);
/// Whether it is named like a share of right answers: test_acc, exact_match, F1.
bool names_accuracy(std::string_view name);
/// Whether a metric's eval_len is the size of a problem, and not the length of a window.
bool is_by_problem_size(std::string_view name);
/// Whether the name rules out a held-out loss in nats: accuracy, val_bpb, train_loss.
bool names_other_measure(std::string_view name);

enum class HeldOut : std::uint8_t {
  no,
  loss,        // val_loss, eval/loss, "Loss (validation)"
  perplexity,  // val_ppl
  other,       // test_loss, best_val_loss, val_bpb: perhaps not the result that is meant
};

/// Whether a column's name says that it was measured on held-out text.
HeldOut held_out_measure(std::string_view name);
/// Whether the column counts how far a run got, as global_step, tokens_seen and epoch do.
bool names_progress(std::string_view name);
/// Whether the column holds a run's state, as State and run_status do.
bool names_status(std::string_view name);
/// Whether the column counts a model's parameters, as parameters and n_params do.
bool names_params(std::string_view name);
/// Whether a cell of the seed column marks a summary row, as mean and "Std. Dev." do.
bool names_summary(std::string_view seed);

enum class Outcome : std::uint8_t { done, diverged, failed, unfinished, unmeasured };

/// Reads a run's state as posweep, W&B, MLflow, Optuna or Slurm writes it.
std::optional<Outcome> outcome_of(std::string_view status);
/// What a true cell says of its run, in a column such as crashed, is_finished or exit_code.
std::optional<Outcome> outcome_flagged_by(std::string_view name);

}  // namespace posweep::analysis
