#include "launch/folder/cell_plan.h"

#include <fmt/format.h>

#include "datasets/formats/json.h"
#include "launch/folder/json_fields.h"
#include "support/hash.h"
#include "support/text.h"

namespace posweep {
namespace {

/// The file's first line holds the hash of all that follows.
std::string first_line(const std::string& rest) {
  return fmt::format(R"({{"format": {}, "sha256": "{}", "header":)", kFolderFormat, sha256(rest));
}

constexpr std::string_view kAfterHeader = R"(, "cells": [)";

}  // namespace

std::string describe_cell(const CellName& name) {
  std::vector<std::string> others;
  for (const Axis axis : kColumnAxes) {
    const std::string& level = name.levels[axis];
    if (axis != Axis::size && !level.empty()) {
      const bool bare = axis_info(axis).levels == LevelKind::whole_number;
      others.push_back(bare ? fmt::format("{} {}", axis_word(axis), level) : level);
    }
  }
  return fmt::format("{} at size {} ({})", quote(name.encoding), quote(name.levels[Axis::size]),
                     join(others, ", "));
}

std::optional<std::size_t> FolderPlan::tuning_cell(std::size_t cell) const {
  if (const auto source = cells.at(cell).choice_from) {
    return tuning_cell(*source);
  }
  return cells[cell].space.empty() ? std::nullopt : std::optional(cell);
}

std::string cell_key(const FolderPlan& plan, std::size_t cell, const Resolver& resolve) {
  // One run's id stands for the settings and the data.
  const CellPlan& own = plan.cells[cell];
  const SeedId seed{.seed = own.space.empty() ? 0 : own.tuning_seeds.at(0),
                    .parent_id = own.parent ? plan.cells[*own.parent].key : ""};
  const ResolvedRuns runs = resolve(cell, {.overrides = own.space.lowest(), .ids = {seed}});
  return runs.ids.empty() ? "" : sha256(runs.ids[0].id + own.space.canonical()).substr(0, 16);
}

// The file is one JSON document, with a line for each cell so that a large one is read in pieces.
std::string plan_text(const FolderPlan& plan) {
  std::string rest =
      Config::map({{"report", plan.report}, {"defaults", plan.defaults}}).canonical();
  rest += kAfterHeader;
  for (const CellPlan& cell : plan.cells) {
    rest += (&cell == plan.cells.data() ? "\n" : ",\n") + to_json(cell).canonical();
  }
  rest += "\n]}\n";
  return first_line(rest) + "\n" + rest;
}

DamagedPlan::DamagedPlan(const std::string& file, const std::string& cause)
    : InputError({file}, fmt::format("the file is damaged ({}). No result is lost: `posweep run` "
                                     "sets it aside and plans again",
                                     cause)) {}

FolderPlan parse_plan(const std::string& text, const std::string& file) {
  std::string plain = text;
  std::erase(plain, '\r');  // git on Windows adds these
  const std::vector<std::string> lines = split(plain, '\n');
  if (lines.size() < 4 || lines[0] != first_line(plain.substr(lines[0].size() + 1))) {
    throw DamagedPlan(file, "it does not have its checksum");
  }
  const Config header = parse_json(lines[1].substr(0, lines[1].rfind(kAfterHeader)), file);
  FolderPlan plan{.report = header.at("report"), .defaults = header.at("defaults")};
  for (std::size_t i = 2; lines.at(i) != "]}"; ++i) {
    from_json(parse_json(lines[i].substr(0, lines[i].rfind('}') + 1), file),
              plan.cells.emplace_back());
  }
  return plan;
}

}  // namespace posweep
