#pragma once

#include <filesystem>
#include <memory>

#include "datasets/source.h"

namespace posweep {

/// An entry whose `type` is a generated task. It prepares a TaskDataset.
std::shared_ptr<const DatasetSource> read_task(const Config& map,
                                               const std::filesystem::path& base);

}  // namespace posweep
