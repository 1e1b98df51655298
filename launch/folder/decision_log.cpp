#include "launch/folder/decision_log.h"

#include <fmt/format.h>

#include "datasets/formats/json.h"
#include "launch/folder/json_fields.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/periodic.h"
#include "support/progress.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

std::string checksum(const Config& decision) { return sha256(decision.canonical()).substr(0, 16); }

Decision read_decision(const fs::path& file) {
  Decision decision;
  try {
    const Config stored = load_json(file);
    if (stored.at("sha256").scalar() != checksum(stored.at("decision"))) {
      throw InputError({file.string()}, "it does not have its checksum");
    }
    from_json(stored.at("decision"), decision);
  } catch (const InputError& error) {
    warn(
        fmt::format("{}; this decision is damaged, so `posweep run` makes it again", error.what()));
    return {};
  }
  return decision;
}

/// As write_file(), but false where the file exists. Unlike a rename, a link never replaces.
bool create_file(const fs::path& file, const std::string& text) {
  const PendingFile pending(file);
  append_to_file(pending.temporary_path(), text);
  sync_to_disk(pending.temporary_path());
  std::error_code error;
  fs::create_hard_link(pending.temporary_path(), file, error);
  // Mounted buckets and FAT have no links. Jobs that race there write the same decision anyway.
  if (error && !fs::exists(file)) {
    fs::rename(pending.temporary_path(), file, error);
  }
  if (error && !fs::exists(file)) {
    throw std::system_error(error, "cannot create " + file.string());
  }
  sync_to_disk(file.parent_path());
  return !error;
}

}  // namespace

fs::path DecisionLog::next_file(const std::string& key) {
  return path_ / path_component(key) / fmt::format("{}.json", known_[key].size() + 1);
}

const std::vector<Decision>& DecisionLog::read(const std::string& key) {
  while (!key.empty() && fs::exists(next_file(key))) {
    known_[key].push_back(read_decision(next_file(key)));
  }
  return known_[key];
}

void DecisionLog::append(const std::string& key, Decision decision) {
  if (mode_ == Mode::write) {
    const fs::path file = next_file(key);
    // One level at a time, so as not to bring back a sweep's folder that was moved away.
    fs::create_directory(path_);
    fs::create_directory(file.parent_path());
    const Config body = to_json(decision);
    if (!create_file(file, Config::map({{"format", Config::integer(kFolderFormat)},
                                        {"sha256", Config::text(checksum(body))},
                                        {"decision", body}})
                               .json())) {
      sleep_seconds(0.01);  // on a network file system, the other job's file may show up late
      return;
    }
  }
  known_[key].push_back(std::move(decision));
}

SearchHistory::SearchHistory(const std::vector<Decision>& decisions) {
  for (const Decision& decision : decisions) {
    if (decision.retune) {
      trials.clear();
    }
    trials.insert(trials.end(), decision.trials.begin(), decision.trials.end());
    if (decision.choice || decision.retune) {
      choice = decision.choice;
      loss_key = decision.loss_key;
    }
  }
}

}  // namespace posweep
