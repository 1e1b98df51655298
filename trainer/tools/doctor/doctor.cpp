#include "trainer/tools/doctor/doctor.h"

#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device/choice.h"

namespace posweep {

bool Checkup::has_gpu() const { return device != "cpu" && why_no_gpu().empty(); }

bool Checkup::has_bf16() const { return !has_gpu() || card_of(resources.local_rank).has_bf16(); }

Config Checkup::settings(const std::string& yaml) const {
  return Config::map({{"device", Config::text(device)}, {"encoding", Config::text("rope")}})
      .merged_with(parse_yaml(yaml, "doctor"));
}

RunSpec Checkup::spec(const std::string& yaml) const { return read_run_spec(settings(yaml)); }

void Checkup::attempt(const std::string& subject, const std::function<Finding()>& check) const {
  Finding finding;
  try {
    finding = check();
  } catch (const CommunicationError&) {
    throw;
  } catch (const InputError& error) {  // whole, for the traceback of an encoding in Python
    finding = {.sound = false, .detail = error.what()};
  } catch (const std::exception& error) {
    finding = {.sound = false, .detail = split(error.what(), '\n').front()};
  }
  finding.subject = subject;
  report(finding);
}

}  // namespace posweep
