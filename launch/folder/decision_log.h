#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/folder/cell_plan.h"

namespace posweep {

/// One file decisions/KEY/N.json. Each fills only the members of its kind.
struct Decision {
  /// What it rests on, for people to check: the version of the rule, and results by run id.
  std::int64_t rule = 0;
  std::map<std::string, double> results;

  // Under a cell's key, or that of its timing or its challenge:
  std::vector<ResolvedRuns> trials;  // the next round of its search, with one id each
  std::optional<Overrides> choice;   // which ends the search
  std::string loss_key;              // of the losses that the choice was made by
  bool retune = false;               // the trials and the choice before this one no longer count
  std::optional<ResolvedRuns> seeds;

  // Under kSeedsKey, an interim analysis:
  std::string question;  // hashes what was compared, and by which options
  int interim = 0;       // from 1
  /// How many seeds cells get, by the id of each one's first seed. Empty if no pair needs more.
  std::map<std::string, int> granted;
  /// In place of that: the keys under which cells are first tuned again.
  std::vector<std::string> challenges;

  static void fields(auto& self, const auto& visit) {
    visit("rule", self.rule);
    visit("results", self.results);
    visit("trials", self.trials);
    visit("choice", self.choice);
    visit("loss_key", self.loss_key);
    visit("retune", self.retune);
    visit("seeds", self.seeds);
    visit("question", self.question);
    visit("interim", self.interim);
    visit("granted", self.granted);
    visit("challenges", self.challenges);
  }
};

inline constexpr const char* kSeedsKey = "seeds";

/// The folder decisions/: for each key, files that are numbered from 1 and never changed. Only one
/// process can create a file, so jobs that decide at the same moment still go on alike.
class DecisionLog {
 public:
  /// A `preview` reads the folder too, but keeps what is appended in memory.
  enum class Mode : std::uint8_t { preview, write };

  DecisionLog() = default;
  explicit DecisionLog(const std::filesystem::path& sweep_folder, Mode mode = Mode::preview)
      : path_(sweep_folder / "decisions"), mode_(mode) {}

  /// Looks for new files. A damaged one gives a warning and reads as a decision of nothing.
  const std::vector<Decision>& read(const std::string& key);
  /// Puts it after those of the last read(). If another job got there first, this one is dropped.
  void append(const std::string& key, Decision decision);

 private:
  std::filesystem::path next_file(const std::string& key);

  std::filesystem::path path_;
  Mode mode_ = Mode::preview;
  std::map<std::string, std::vector<Decision>> known_;
};

/// A search since it was last begun anew.
struct SearchHistory {
  explicit SearchHistory(const std::vector<Decision>& decisions);

  std::vector<ResolvedRuns> trials;
  std::optional<Overrides> choice;
  std::string loss_key;
};

}  // namespace posweep
