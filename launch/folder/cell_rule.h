#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/tuning/search.h"
#include "support/config.h"

namespace posweep {

/// One combination of an encoding's listed options.
struct Variant {
  std::string options;  // "base=1000"; empty where nothing is listed
  Config id_template;   // null while the data is not prepared
  std::int64_t params = 0;
  std::int64_t non_embedding_params = 0;
  double flops_per_token = 0;
};

/// How a cell's runs follow from finished ones. It is stored with the list of runs, so that
/// `status` and `report` reach the jobs' decisions without the sweep file or its data.
struct CellRule {
  analysis::Search search;
  std::string search_space;  // the same in words: "lr: auto"
  std::vector<std::int64_t> tuning_seeds;
  std::vector<Variant> variants;
  // Other cells, by their numbers:
  std::optional<std::size_t> tuning_cell;   // chooses its rate and options; may be itself
  std::optional<std::size_t> parent_cell;   // its runs continue that one's, seed by seed
  std::optional<std::size_t> shorter_cell;  // has the next smaller budget on the same trunk
  std::optional<std::size_t> twin_cell;     // has the same runs, and names their folders
  std::int64_t decay_start = 0;
  std::int64_t inherited_tokens = 0;  // the parent's
  /// The numbers of seeds at which it may stop; empty for a fixed number. It has one look only, if
  /// the headline needs no more of it.
  std::vector<int> looks;
  bool at_first_end = false;  // of the headline
  bool at_last_end = false;
  Config report;  // the options by which its pairs are open; null without looks
  double bigram_loss = std::nan("");

  // Not stored: its runs, by their places in the list.
  std::vector<std::size_t> trials;
  std::vector<std::size_t> seeds;

  bool tunes_rate() const { return search.automatic || search.rates.size() > 1; }
  /// The look from which on it has the seed at this place of `seeds`; empty if it never has.
  std::optional<std::size_t> look_of(std::size_t place) const;
};

std::string rule_text(const CellRule& rule);
CellRule parse_rule(const Config& stored);

}  // namespace posweep
