#include "command/command_identity.hpp"

#include <filesystem>

#include "command/code_finder.hpp"
#include "command/shell/words.hpp"
#include "journal/field_names.hpp"
#include "pool/working_directory.hpp"

namespace fanfold::detail {
namespace {

// Tasks may read any file by a relative path, so another directory may hold another study. A project that was
// moved together with its run folder is the same.
void identify_directory(RunSpec& run) {
  const std::string absolute = field_name::working_directory;
  const std::string relative = field_name::relative_working_directory;
  std::error_code ignored;
  const std::filesystem::path here = current_directory();
  const std::filesystem::path way = std::filesystem::relative(here, here / run.run_dir, ignored);
  run.identity.fingerprint.push_back(
      {.name = absolute, .value = here, .forceable = true, .readable = true, .unless_same = relative});
  run.identity.fingerprint.push_back(
      {.name = relative, .value = way, .forceable = true, .readable = true, .unless_same = absolute});
}

}  // namespace

void identify_command(const MapRequest& request, const std::vector<std::string>& columns,
                      const CommandSpec& spec, RunSpec& run) {
  if (run.run_dir.empty() && run.fold.kind == FoldKind::none) return;
  NamedInputs inputs = find_named_inputs(request.command, spec.shell, run.outputs);
  if (!run.run_dir.empty()) {
    run.identity.fingerprint = {{field_name::command, request.command, true, true},
                                {field_name::task_file_header, joined(columns, ","), false, true}};
    if (run.task_dirs.empty()) identify_directory(run);
    for (FingerprintField& each : digest_named_inputs(inputs))
      run.identity.fingerprint.push_back(std::move(each));
  }
  run.watched = std::move(inputs.files);
}

}  // namespace fanfold::detail
