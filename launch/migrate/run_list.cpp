// ca2c569 could only choose among listed learning rates, and listed each seed once per rate with
// its id. ba8a3ce listed it once, and added the column `rule`: JSON on a cell's first row, with
// every number as text, whose `id_template`s give the ids of runs that were yet to be decided.

#include "launch/migrate/run_list.h"

#include <algorithm>
#include <memory>

#include "datasets/formats/json.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

/// One value of each of the encoding's tuned options.
struct OldCandidate {
  Overrides overrides;
  RunSize size;
  Config id_template;  // null in ca2c569, and while the data was not prepared
};

struct OldCell {
  std::vector<OldCandidate> candidates;
  std::map<std::pair<double, std::int64_t>, std::string> listed_ids;  // by learning rate and seed
  std::optional<double> lr;
};

/// A template has the run's identity as texts of JSON, without its seed, rate and parent.
std::string id_from(const Config& id_template, double lr, const SeedId& seed) {
  Config identity = Config::map();
  for (const auto& [key, value] : id_template.entries()) {
    Config section = Config::map();
    for (const auto& [inner, text] : value.entries()) {
      section.set(inner, Config::verbatim(text.scalar()));
    }
    identity.set(key, value.is_map() ? section : Config::verbatim(value.scalar()));
  }
  const auto add = [&](const char* section, const char* key, const Config& value) {
    identity = identity.merged_with(Config::map({{section, Config::map({{key, value}})}}));
  };
  // An identity leaves out the baseline's values.
  if (seed.seed != 1) {
    identity.set("seed", Config::integer(seed.seed));
  }
  if (lr != 0.001) {
    add("train", "lr", Config::number(lr));
  }
  if (!seed.parent_id.empty()) {
    add("parent", "run_id", Config::text(seed.parent_id));
  }
  identity.set("data", id_template.at("data"));
  identity.set("revision", Config::integer(1));
  return sha256(identity.canonical()).substr(0, 12);
}

ResolvedRuns resolve(const OldCell& cell, ResolvedRuns runs) {
  Overrides options = runs.overrides;
  const double lr = cell.lr ? *cell.lr : options[kLearningRateKey];
  options.erase(kLearningRateKey);
  const auto candidate = std::ranges::find(cell.candidates, options, &OldCandidate::overrides);
  if (candidate == cell.candidates.end()) {
    throw InputError("a rule lacks some of its options");
  }
  runs.size = candidate->size;
  for (SeedId& seed : runs.ids) {
    if (!candidate->id_template.is_null()) {
      seed.id = id_from(candidate->id_template, lr, seed);
    } else if (const auto listed = cell.listed_ids.find({lr, seed.seed});
               listed != cell.listed_ids.end()) {
      seed.id = listed->second;
    }
  }
  std::erase_if(runs.ids, [](const SeedId& seed) { return seed.id.empty(); });
  return runs;
}

std::int64_t integer(const Config& map, const char* key) { return map.at(key).as_integer(key); }

std::string text_or_empty(const Config& map, const char* key) {
  return map.find(key) == nullptr ? "" : map.at(key).scalar();
}

void add_value(SearchSpace& space, const std::string& key, double value) {
  auto tuned = std::ranges::find(space.keys, key, &TunedKey::key);
  tuned = tuned == space.keys.end() ? space.keys.insert(tuned, {key}) : tuned;
  if (std::ranges::count(tuned->values, value) == 0) {
    tuned->values.push_back(value);
  }
}

void read_candidates(const Config& rule, CellPlan& cell, OldCell& old) {
  old.candidates.clear();
  for (const Config& variant : rule.at("variants").items()) {
    OldCandidate& candidate = old.candidates.emplace_back();
    candidate.id_template = variant.at("id_template");
    candidate.size = cell.runs.size;
    candidate.size.params = integer(variant, "params");
    candidate.size.non_embedding_params = integer(variant, "non_embedding_params");
    candidate.size.flops_per_token = variant.at("flops_per_token").as_number("flops_per_token");
    for (const std::string& option : split(variant.at("options").scalar(), ' ')) {
      if (const std::vector<std::string> sides = split(option, '='); sides.size() == 2) {
        const double value = Config::text(sides[1]).as_number("an option");
        candidate.overrides["encoding." + sides[0]] = value;
        add_value(cell.space, "encoding." + sides[0], value);
      }
    }
  }
}

void read_rule(const Config& rule, FolderPlan& plan, OldCell& old) {
  CellPlan& cell = plan.cells.back();
  const std::vector<Config>& rates = rule.at("rates").items();
  if (const bool automatic = integer(rule, "automatic") != 0; automatic || rates.size() > 1) {
    for (const Config& rate : rates) {
      add_value(cell.space, kLearningRateKey, rate.as_number("a rate"));
    }
    cell.space.keys.at(0).automatic = automatic;
  } else {
    cell.lr = rates.at(0).as_number("a rate");
  }
  read_candidates(rule, cell, old);
  for (const Config& seed : rule.at("tuning_seeds").items()) {
    cell.tuning_seeds.push_back(seed.as_integer("a seed"));
  }
  for (const Config& interim : rule.at("looks").items()) {
    cell.interims.push_back(static_cast<int>(interim.as_integer("a look")));
  }
  const auto link = [&](const char* key) -> std::optional<std::size_t> {
    const bool linked = !rule.at(key).is_null() && integer(rule, key) + 1 != std::ssize(plan.cells);
    return linked ? std::optional(integer(rule, key)) : std::nullopt;
  };
  cell.choice_from = link("tuning_cell");
  cell.parent = link("parent_cell");
  cell.shorter = link("shorter_cell");
  if (const auto original = link("twin_cell")) {
    cell.folder_name = plan.cells.at(*original).name;
  }
  cell.decay_start = integer(rule, "decay_start");
  cell.inherited_tokens = integer(rule, "inherited_tokens");
  cell.at_first_end = integer(rule, "at_first_end") != 0;
  cell.at_last_end = integer(rule, "at_last_end") != 0;
  cell.may_add_seeds = cell.interims.size() > 1;
  cell.bigram_loss = parse_number(rule.at("bigram_loss").scalar());
  plan.report = rule.at("report").is_null() ? plan.report : rule.at("report");
}

void begin_cell(const Config& row, FolderPlan& plan, OldCell& old) {
  CellPlan& cell = plan.cells.emplace_back();
  for (const Axis axis : kAxes) {
    cell.name.levels[axis] = text_or_empty(row, axis_name(axis));
  }
  cell.name.encoding = row.at("encoding").scalar();
  cell.folder_name = cell.name;
  cell.runs.size = {integer(row, "params"), integer(row, "non_embedding_params"),
                    integer(row, "steps"), integer(row, "batch_tokens"),
                    row.at("flops_per_token").as_number("flops_per_token")};
  cell.train_tokens = integer(row, "train_tokens");
  cell.evaluation_key = row.at("evaluation_key").scalar();
  cell.loss_key = text_or_empty(row, "loss_key");
  old.candidates = {{.size = cell.runs.size}};
  if (row.find("rule") != nullptr) {
    read_rule(parse_json(row.at("rule").scalar(), "a rule"), plan, old);
  }
}

void add_row(const Config& row, CellPlan& cell, OldCell& old) {
  const std::string& role = row.at("role").scalar();
  const std::int64_t seed = integer(row, "seed");
  const double lr = row.at("lr").as_number("lr");
  if (role != "tuning" && (role != "candidate" || std::ranges::count(cell.seeds, seed) == 0)) {
    cell.seeds.push_back(seed);
  }
  if (row.find("rule") == nullptr) {
    old.listed_ids[{lr, seed}] = row.at("run_id").scalar();
    if (role == "tuning") {
      add_value(cell.space, kLearningRateKey, lr);
      cell.tuning_seeds = {seed};
    } else if (role == "plain") {
      cell.lr = lr;
    }
  }
}

/// Format 1 had no checksum, and a file that was cut short has links that lead nowhere.
void check_links(const FolderPlan& plan, std::size_t index) {
  const CellPlan& cell = plan.cells[index];
  const auto lacks = [&](std::optional<std::size_t> link) { return link >= plan.cells.size(); };
  if (cell.seeds.empty() || lacks(cell.choice_from) || lacks(cell.shorter) || cell.parent > index ||
      (cell.choice_from && !plan.cells[*cell.choice_from].searches()) ||
      (!cell.interims.empty() && cell.interims.back() > std::ssize(cell.seeds))) {
    throw InputError("it lacks rows that others need");
  }
}

void complete_cell(FolderPlan& plan, std::size_t index, const Resolver& resolver) {
  CellPlan& cell = plan.cells[index];
  cell.folder_shows_lr = !cell.space.empty();
  cell.key = cell_key(plan, index, resolver);
  // A budget that takes the choice of its trunk's longest budget keeps it from now on.
  for (auto budget = cell.choice_from; budget; budget = plan.cells.at(*budget).shorter) {
    cell.keeps_choice = cell.keeps_choice || budget == index;
  }
  const CellPlan* parent = cell.parent ? &plan.cells[*cell.parent] : nullptr;
  if (!cell.space.empty() || (cell.parent && parent->runs.ids.empty())) {
    return;
  }
  for (const std::int64_t seed : cell.seeds) {
    const auto of_parent =
        cell.parent ? std::ranges::find(parent->seeds, seed) - parent->seeds.begin() : 0;
    cell.runs.ids.push_back({seed, cell.parent ? parent->runs.ids.at(of_parent).id : ""});
  }
  cell.runs = resolver(index, cell.runs);
}

}  // namespace

OldRunList read_old_run_list(const std::filesystem::path& file) {
  const std::vector<CsvRow> rows = parse_csv(read_file(file), "runs.csv");
  const auto old = std::make_shared<std::vector<OldCell>>();
  FolderPlan plan{.defaults = Config::map()};
  for (std::size_t line = 1; line < rows.size(); ++line) {
    if (rows[line].cells.size() != rows[0].cells.size()) {
      throw InputError("a row is cut short");
    }
    Config row = Config::map();
    for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
      row.set(rows[0].cells[column], Config::text(rows[line].cells[column]));
    }
    if ((row.find("recipe") == nullptr) != (row.find("rule") == nullptr)) {
      throw InputError("its columns are those of neither release");
    }
    if (integer(row, "cell") == std::ssize(plan.cells)) {
      begin_cell(row, plan, old->emplace_back());
    } else if (plan.cells.empty() || integer(row, "cell") + 1 != std::ssize(plan.cells)) {
      throw InputError("its cells are out of order");
    }
    add_row(row, plan.cells.back(), old->back());
    old->back().lr = plan.cells.back().lr;
  }
  const Resolver resolver = [old](std::size_t cell, ResolvedRuns runs) {
    return resolve(old->at(cell), std::move(runs));
  };
  for (std::size_t index = 0; index < plan.cells.size(); ++index) {
    check_links(plan, index);
    complete_cell(plan, index, resolver);
  }
  return {std::move(plan), resolver};
}

}  // namespace posweep
