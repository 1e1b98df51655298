#include "launch/slurm/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "launch/slurm/scripts.h"
#include "support/numbers.h"
#include "support/process.h"
#include "support/text.h"

namespace posweep {
namespace {

struct Reply {
  bool succeeded = false;
  std::string output;
};

/// The command's stderr is ours, so that the user reads Slurm's messages as they are.
Reply ask_shell(const std::string& command) {
  ChildProcess shell({"/bin/sh", "-c", command});
  std::string output = shell.read_all();
  return {shell.failure().empty(), std::move(output)};
}

/// The number after "KEY =" or "KEY=" in `scontrol show config`.
std::optional<std::int64_t> setting(const std::string& config, std::string_view key) {
  const std::size_t at = config.find(key);
  const std::size_t first = config.find_first_not_of(" =", at + key.size());
  if (at == std::string::npos || first == std::string::npos) {
    return std::nullopt;
  }
  return parse_integer(config.substr(first, config.find_first_of(",\n", first) - first));
}

}  // namespace

void require_slurm() {
  if (!ask_shell("command -v sbatch").succeeded) {
    throw InputError(
        "sbatch is not on PATH; submit from a login node of the cluster, or pass --dry-run to only "
        "write the scripts");
  }
}

std::string send_to_slurm(std::vector<std::string> command) {
  command.insert(command.begin() + 1, "--parsable");
  const std::string script = command.back();
  std::ranges::transform(command, command.begin(), shell_word);
  const Reply reply = ask_shell(join(command, " "));
  // A site's own filter may print lines before the one with "ID" or "ID;CLUSTER".
  std::string id(trim(reply.output));
  id = id.substr(id.rfind('\n') + 1);
  id = id.substr(0, id.find(';'));
  if (!reply.succeeded || !parse_integer(id)) {
    throw std::runtime_error(fmt::format(
        "sbatch did not accept {}, for the reason above{}. Correct the cluster file and submit "
        "again: what was queued before this stays queued",
        script, reply.output.empty() ? "" : " or this one: " + quote(reply.output)));
  }
  return id;
}

std::set<std::string> queued_tasks() {
  // The user's own defaults could hide jobs.
  const Reply reply = ask_shell(
      "unset SQUEUE_ACCOUNT SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_STATES SQUEUE_USERS; "
      "squeue --noheader --all --array --format=%i");
  if (!reply.succeeded) {
    throw std::runtime_error(
        "squeue failed, so it is unknown which runs are queued already; nothing was submitted");
  }
  std::istringstream words(reply.output);
  return {std::istream_iterator<std::string>(words), {}};
}

std::int64_t slurm_array_limit() {
  constexpr std::int64_t kSlurmDefault = 1001;
  const std::string config = ask_shell("scontrol show config 2>/dev/null").output;
  const std::int64_t size = setting(config, "MaxArraySize").value_or(kSlurmDefault);
  return std::max<std::int64_t>(1,
                                std::min(size, setting(config, "max_array_tasks").value_or(size)));
}

}  // namespace posweep
