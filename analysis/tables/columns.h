#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What other tools call the columns of a results table, and the states of a run.

namespace posweep::analysis {

/// Those of results.csv that a report reads.
std::vector<std::string> our_columns();

/// "Seq Len", "seq-len" and "SeqLen" are all the column seq_len.
std::string key_of(std::string_view name);

/// Whether one of the name's words is in `list`, which has spaces between its own.
bool has_word(std::string_view name, std::string_view list);

enum class HeldOut : std::uint8_t {
  no,
  loss,        // val_loss, eval/loss, "Loss (validation)"
  perplexity,  // val_ppl
  other,       // test_loss, best_val_loss, eval/c4/loss: perhaps not the result that is meant
};

/// Whether a column's name says that it was measured on held-out text.
HeldOut held_out_measure(std::string_view name);
/// Whether it counts how far a run got: global_step, tokens_seen, epoch.
bool names_progress(std::string_view name);
/// State, run_status
bool names_status(std::string_view name);
/// diverged, sys/failed
bool names_outcome(std::string_view name);
/// mean, "Std. Dev."
bool names_summary(std::string_view seed);

enum class Outcome : std::uint8_t { done, diverged, failed, unfinished, unmeasured };

/// In our words, or those of W&B, MLflow, Optuna or Slurm.
std::optional<Outcome> outcome_of(std::string_view status);

}  // namespace posweep::analysis
