#pragma once

#include <map>
#include <string>
#include <vector>

#include "launch/sweep/plan.h"

namespace posweep {

inline constexpr double kDefaultTflops = 100;
inline constexpr double kCoreGflops = 50;  // what a small model's steps reach on one recent core

/// Between these, results decide: on further seeds and tuning runs.
struct CostRange {
  double least = 0;
  double most = 0;

  void add(double cost, bool certain) {
    least += certain ? cost : 0;
    most += cost;
  }
};

/// A run that may come, with what it would cost.
struct CostedRun {
  CurrentRun row;
  bool certain = true;
  double flops = 0;       // without the steps that a shorter budget trains for it
  double flops_left = 0;  // of those
  double slowdown = 1;    // the time of its FLOPs, over that of the same under `none`
  double gpu_rate = kDefaultTflops * 1e12;  // the FLOPs a second that one GPU sustains in it
};

/// By an encoding's type, its speed over that of `none`.
using Speeds = std::map<std::string, double>;
/// From what `posweep bench --encodings --json` printed.
Speeds read_speeds(const std::filesystem::path& file);

/// The runs that the selected tasks may come to. Two names of one run cost once. Types without
/// `measured` speeds have those of a CPU.
std::vector<CostedRun> cost_runs(const Plan& plan, RunTracker& tracker,
                                 const Speeds& measured = {});

/// What is left of them, at this many FLOPs per second.
CostRange hours_left(const std::vector<CostedRun>& runs, double rate);
/// The same at each run's own gpu_rate.
CostRange gpu_hours_left(const std::vector<CostedRun>& runs);
std::vector<CostedRun> of_size(const std::vector<CostedRun>& runs, const std::string& size);
/// "12.3", or "12.3 to 45.6".
std::string range_text(CostRange range, const std::function<std::string(double)>& text);

}  // namespace posweep
