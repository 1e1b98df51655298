#pragma once

#include <map>
#include <string>
#include <vector>

#include "launch/folder/listed_run.h"
#include "launch/folder/sweep_folder.h"
#include "support/config.h"
#include "trainer/run/run_spec.h"

namespace posweep {

/// A map of name_columns().
Config names_of(const ListedRun& run);

/// What a run's config.json holds.
Config run_config(const ListedRun& run, const RunSpec& spec, const Config& dataset_entry,
                  const std::string& data_fingerprint);

void write_run_config(const RunFolder& folder, const Config& config);
/// Null where there is none, or it is unreadable.
Config read_run_config(const RunFolder& folder);

/// What gave two runs different ids: "train.lr changed from 0.001 to 0.002". Empty if neither their
/// settings nor their data did.
std::string describe_change(const Config& old_config, const Config& new_config);

/// A config's settings and dataset by dotted key, for the report.
std::map<std::string, std::string> flat_settings(const Config& config);

}  // namespace posweep
