// `fanfold doctor`: prints which engines, launchers and schedulers work on this machine.
#include <array>

#include "base/text.hpp"
#include "cli/subcommands.hpp"
#include "launch/doctor.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {
namespace {

constexpr std::array doctor_report_parts{std::pair("engines", &DoctorReport::engines),
                                         std::pair("launchers", &DoctorReport::launchers),
                                         std::pair("schedulers", &DoctorReport::schedulers)};

std::string doctor_report_text(const DoctorReport& report) {
  std::string lines;
  for (const auto& [title, part] : doctor_report_parts) {
    lines += fmt::format("{}:\n", title);
    for (const Diagnosis& each : report.*part)
      lines += fmt::format("  {:<15} {:<4} {}\n", each.name, each.works ? "yes" : "no", each.detail);
  }
  return lines;
}

std::string doctor_report_json(const DoctorReport& report) {
  Dict whole;
  for (const auto& [title, part] : doctor_report_parts) {
    Dict entries;
    for (const Diagnosis& each : report.*part)
      entries.add(each.name, Dict{{std::string("works"), std::string("detail")}, {each.works, each.detail}});
    whole.add(std::string(title), std::move(entries));
  }
  return json_text(std::move(whole));
}

}  // namespace

int doctor_subcommand(CommandLine& line, Arguments arguments) {
  bool as_json = false;
  line.describe("", "Example:\n  fanfold doctor");
  line.flag("--json", as_json, "Print JSON");
  line.parse(arguments);
  return print_output((as_json ? doctor_report_json : doctor_report_text)(examine_machine()));
}

}  // namespace fanfold::detail
