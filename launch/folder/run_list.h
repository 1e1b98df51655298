#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "analysis/axis.h"

namespace posweep {

/// Tells a point of the grid from the others.
struct CellName {
  ByAxis<std::string> levels;
  std::string encoding;
};

/// "'rope' at size '1m' (wikitext-103, length 256, 1000 steps)"
std::string describe_cell(const CellName& name);

enum class RunRole : std::uint8_t {
  plain,
  tuning,     // tries one of its cell's rates on the tuning seed
  candidate,  // a seed at one of those rates: it exists only if that rate wins
};

/// What runs wait for. Every run that may come is listed in advance, and decide() says which do.
struct Gate {
  std::vector<std::size_t> needs;  // in the list of runs
};

/// A row of runs.csv: all that tables, status and the scheduler know of a run beyond its folder.
struct ListedRun {
  std::string id;  // empty while its data is not prepared
  CellName name;
  std::int64_t seed = 0;
  double lr = 0;
  RunRole role = RunRole::plain;
  std::size_t cell = 0;
  std::int64_t params = 0;
  std::int64_t non_embedding_params = 0;
  std::int64_t steps = 0;
  std::int64_t batch_tokens = 0;
  std::int64_t train_tokens = 0;  // in the dataset
  double flops_per_token = 0;
  std::string evaluation_key;  // empty while its data is not prepared
  std::string folder;          // below the sweep's; empty without an id
  std::string loss_key;        // empty without an evaluation_key, and in a released list
  std::string program;         // program_of() its settings
  // Not stored: they follow from `role` and `cell`.
  std::shared_ptr<const Gate> gate;   // null where it waits for nothing
  std::shared_ptr<const Gate> opens;  // the gate that needs it, if any

  std::span<const std::size_t> needs() const {
    return gate ? gate->needs : std::span<const std::size_t>();
  }
  double flops_per_step() const { return flops_per_token * static_cast<double>(batch_tokens); }
  double flops() const { return flops_per_step() * static_cast<double>(steps); }
};

/// In the sweep file's order; a run comes after those that it needs.
using RunList = std::vector<ListedRun>;

std::string run_list_text(const RunList& runs);
RunList parse_run_list(const std::string& text, const std::string& source_name);

/// Tells the runs of one list apart, by only those names that vary in it.
class RunNamer {
 public:
  explicit RunNamer(const RunList& runs);

  std::vector<std::string> header() const;
  /// With `rate_known` false, the rate's cell says that it is still to be tuned.
  std::vector<std::string> cells(const ListedRun& run, bool rate_known = true) const;
  /// "size 1m, encoding rope, seed 2"
  std::string describe(const ListedRun& run) const;

 private:
  std::vector<std::size_t> shown_;
};

/// The columns that name a run in every table, and their values.
const std::vector<std::string>& name_columns();
std::vector<std::string> name_cells(const ListedRun& run);

}  // namespace posweep
