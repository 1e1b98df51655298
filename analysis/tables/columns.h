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

enum class HeldOut : std::uint8_t {
  no,
  loss,        // val_loss, eval/loss, "Loss (validation)"
  perplexity,  // val_ppl
  other,       // test_loss, best_val_loss, eval/c4/loss: perhaps not the result that is meant
};

/// Whether a column's name says that it was measured on held-out text.
HeldOut held_out_measure(std::string_view name);
/// Whether the column counts how far a run got, as global_step, tokens_seen and epoch do.
bool names_progress(std::string_view name);
/// Whether the column holds a run's state, as State and run_status do.
bool names_status(std::string_view name);
/// Whether the column flags a bad outcome, as diverged and sys/failed do.
bool names_outcome(std::string_view name);
/// Whether a cell of the seed column marks a summary row, as mean and "Std. Dev." do.
bool names_summary(std::string_view seed);

enum class Outcome : std::uint8_t { done, diverged, failed, unfinished, unmeasured };

/// Reads a run's state as posweep, W&B, MLflow, Optuna or Slurm writes it.
std::optional<Outcome> outcome_of(std::string_view status);

}  // namespace posweep::analysis
