#include "command/result_files.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/files.hpp"
#include "base/text.hpp"
#include "command/job_log.hpp"
#include "command/sweep_sheet.hpp"
#include "command/value_sheet.hpp"
#include "view/drawing.hpp"

namespace fanfold::detail {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  return canonical.has_filename() ? canonical : canonical.parent_path();
}

void check_format(const std::string& path, bool folds) {
  if (path.ends_with(".json")) return;
  if (!path.ends_with(".csv") && !path.ends_with(".npy") && !path.ends_with(".svg")) {
    throw InvalidInput(text("-o {}: the name must end in .json, .csv, .npy or .svg", path));
  }
  if (!folds) throw InvalidInput(text("-o {} needs --fold: without one, only .json can be written", path));
}

std::vector<fs::path> input_paths(const TaskOptions& tasks) {
  std::vector<fs::path> paths;
  if (tasks.task_file) paths.push_back(resolved(*tasks.task_file));
  for (const Input& input : tasks.inputs) {
    if (input.path) paths.push_back(resolved(*input.path));
  }
  return paths;
}

Value failure_list(const std::vector<Failure>& failures) {
  List list;
  for (const Failure& failure : failures) {
    Dict entry;
    entry.add("index", static_cast<std::int64_t>(failure.index));
    entry.add("kind", std::string(name_of(failure.kind)));
    entry.add("message", failure.message);
    entry.add("traceback", failure.traceback);
    list.items.emplace_back(std::move(entry));
  }
  return list;
}

std::string report_json(const RunReport& report, const KeyTable* keys) {
  Dict fields;
  fields.add("done", static_cast<std::int64_t>(report.done));
  fields.add("stop_reason", std::string(name_of(report.stop_reason)));
  fields.add("seed", static_cast<std::int64_t>(report.seed));
  fields.add("failures", failure_list(report.failures));
  fields.add("value", keys == nullptr || report.value.is_none() ? report.value : sweep_dict(*keys, report));
  return json_text(fields);
}

}  // namespace

void check_replaceable(const std::string& path) {
  const fs::path folder = fs::path(path).parent_path() / ".";
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw_errno("write " + path, EISDIR);
  if (::access(folder.c_str(), W_OK | X_OK) != 0) throw_errno("write " + path);
  // Permissions do not tell all: root may write anywhere, but not on every file system.
  std::string probe = folder / ".fanfold-XXXXXX";
  checked_fd(::mkstemp(probe.data()), "write " + path);
  ::unlink(probe.c_str());
}

void check_output_paths(const MapRequest& request) {
  for (const std::string& path : request.result_files) check_format(path, request.folds());
  std::vector<std::string> outputs = request.result_files;
  if (request.job_log && *request.job_log != "-") outputs.push_back(JobLog::path_of(*request.job_log));
  std::vector<fs::path> taken = input_paths(request.tasks);
  for (const std::string& output : outputs) {
    const fs::path path = resolved(output);
    if (!path.empty() && std::find(taken.begin(), taken.end(), path) != taken.end()) {
      throw InvalidInput(
          text("{} is already an input or an output of this run: choose another name", output));
    }
    taken.push_back(path);
    std::error_code shows_as_unwritable;
    if (!request.run.run_dir.empty() && !request.dry_run &&
        path.parent_path() == resolved(request.run.run_dir)) {
      fs::create_directories(request.run.run_dir, shows_as_unwritable);
    }
  }
  if (request.dry_run) return;
  for (const std::string& path : request.result_files) check_replaceable(path);
}

Sheet MapResult::sheet() const {
  return keys == nullptr ? value_sheet(report.value, fold.kind, header)
                         : sweep_sheet(*keys, report, fold, header);
}

void MapResult::write_to(const std::string& path) const {
  if (path.ends_with(".json")) return replace_file(path, bytes_of(report_json(report, keys)));
  if (report.value.is_none()) throw Error("no value to write to " + path);
  if (path.ends_with(".svg")) {
    Preview preview{
        .fold = fold.name(), .value = report.value, .count = report.done, .history = report.history};
    if (keys != nullptr) {
      preview.keys.emplace();
      preview.key_name = keys->title();
    }
    for (Index key = 0; keys != nullptr && key < report.counts.size(); ++key)
      preview.keys->push_back(keys->name_of(key));
    return replace_file(path, bytes_of(svg_of(plot_of(preview, header))));
  }
  if (path.ends_with(".csv")) return replace_file(path, bytes_of(sheet().csv()));
  const Value numbers =
      keys == nullptr ? main_numbers(report.value, fold.kind) : sweep_array(*keys, report, fold.kind);
  replace_file(path, bytes_of(npy_bytes(numbers)));
}

}  // namespace fanfold::detail
