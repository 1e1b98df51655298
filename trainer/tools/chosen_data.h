#pragma once

#include <memory>
#include <string>

#include "trainer/tools/requests.h"
#include "trainer/tools/stored_model.h"

namespace posweep {

struct ChosenData {
  std::shared_ptr<const Dataset> dataset;
  std::string name;
  std::string warning;  // may be empty
};

/// Opens the data of a request. Data whose ids mean other text than the model's, or that lacks
/// the split, is an InputError.
ChosenData choose_data(const StoredModel& model, const MeasureRequest& request,
                       const EvalOptions& options, int threads);

}  // namespace posweep
