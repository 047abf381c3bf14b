#include "batch/submission.hpp"

#include <filesystem>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "batch/job_script.hpp"
#include "journal/field_names.hpp"
#include "journal/mismatch.hpp"
#include "staging/archive.hpp"
#include "transport/redis/job_key.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view among_files = "files/";

std::vector<FingerprintField> fingerprint_in(const Record& record) {
  std::vector<FingerprintField> fingerprint;
  for (const std::string& each : record.all("ingredient")) {
    const std::size_t end = each.find('\0');
    fingerprint.push_back({each.substr(1, end - 1), each.substr(end + 1), each.starts_with('+')});
  }
  return fingerprint;
}

std::string field_of(const FingerprintField& field) {
  return fmt::format("{}{}{}{}", field.forceable ? '+' : '-', field.name, '\0', field.value);
}

std::vector<FingerprintField> without_named_files(std::vector<FingerprintField> fingerprint) {
  std::erase_if(fingerprint,
                [](const FingerprintField& each) { return each.name.starts_with(field_name::file); });
  return fingerprint;
}

RunRecord run_in(const Record& handle) {
  return {.fingerprint = fingerprint_in(handle), .is_format_1 = has_format_1_fingerprint(handle)};
}

}  // namespace

Record describe_job(const ClusterFile& cluster, const Submission& submission, const std::string& id) {
  using Kind = Submission::Kind;
  Record description = describe_cluster(cluster);
  description.set("id", id);
  description.set("kind", submission.kind == Kind::command ? "command"
                          : submission.kind == Kind::map   ? "map"
                                                           : "python");
  std::vector<std::string> arguments = submission.arguments;
  std::vector<std::string> passed_on{"FANFOLD_LIVENESS"};
  if (submission.kind == Kind::command && arguments.size() > 1 &&
      ("/" + arguments[0]).ends_with("/fanfold") && arguments[1] == "worker") {
    arguments[0] = "fanfold";
    if (cluster.resources.ppn) arguments.insert(arguments.begin() + 2, {"-j", "1"});
    passed_on.insert(passed_on.end(), {"FANFOLD_ENGINE", "FANFOLD_JOB"});
    description.add("variable", "FANFOLD_KEY=" + JobKey::load().secret);
  }
  description.add_all("argument", arguments);
  for (const std::string& name : passed_on) {
    if (const std::optional<std::string> value = setting(name.c_str()))
      description.add("variable", name + "=" + *value);
  }
  return description;
}

Record staging_request(const ClusterFile& cluster, const Submission& submission, const std::string& id) {
  Record description = describe_job(cluster, submission, id);
  Record request{{"inputs", submission.inputs.encode()}};
  ArchiveWriter archive;
  for (const SentFile& file : submission.files.files) {
    archive.add_file(fmt::format("{}/{}", submission.files.home, file.path),
                     fmt::format("sent/{}{}", among_files, file.path));
    description.add("sent", file.path);
  }
  for (const auto& [path, content] : submission.code.fields()) {
    archive.add_content(bytes_of(content), "sent/" + path);
    if (path.starts_with(among_files)) description.add("sent", path.substr(among_files.size()));
  }
  request.add("description", description.encode());
  if (archive.size() > 0) request.add("archive", std::string(chars_of(std::move(archive).finish().view())));
  if (!submission.python_version.empty()) {
    request.set("python version", submission.python_version);
    request.set("callers python", submission.python);
    request.add_all("package", submission.packages);
  }
  return request;
}

Record identify_call(const ClusterFile& cluster, const Submission& submission) {
  std::vector<FingerprintField> fingerprint = submission.identity.fingerprint;
  fingerprint.push_back(
      {field_name::cluster, fmt::format("{} {} {}", cluster.remote, cluster.backend, cluster.directory)});
  fingerprint.push_back({field_name::batch_task_folders, submission.task_dirs});
  std::vector<std::string> fields;
  for (FingerprintField& each : fingerprint) {
    each.value = fmt::format("{:016x}", hash_bytes(bytes_of(each.value)));
    fields.push_back(field_of(each));
  }
  Record call;
  set_fingerprint(call, fields);
  call.add("fingerprint", fmt::format("{:016x}", hash_bytes(bytes_of(call.encode()))));
  return call;
}

// The same call has another fingerprint once its job has written a file that it names, or in another release.
std::string default_handle(const Record& call) {
  const std::filesystem::path own = ".fanfold/" + call["fingerprint"];
  if (std::filesystem::exists(own / handle_name)) return own;
  const std::vector<FingerprintField> given = fingerprint_in(call);
  std::filesystem::path found = own;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(own.parent_path(), missing)) {
    const std::optional<Record> handle = Record::load(entry.path() / handle_name);
    if (!handle) continue;
    RunRecord stored = run_in(*handle);
    if (is_same_run(stored, {given})) return entry.path();
    // That job may be writing the files that differ. The caller is then refused, and submits no second job.
    stored.fingerprint = without_named_files(std::move(stored.fingerprint));
    if (handle->has("submitted") && !handle->has("end") && is_same_run(stored, {without_named_files(given)}))
      found = entry.path();
  }
  return found;
}

std::vector<std::string> check_same_call(const std::string& folder, const Record& handle, const Record& call,
                                         bool force) {
  std::vector<std::string> no_warnings;
  std::vector<std::string> fields;
  for (const FingerprintField& each :
       check_same_run(folder, run_in(handle), {fingerprint_in(call), std::nullopt, force}, no_warnings))
    fields.push_back(field_of(each));
  return fields;
}

bool has_format_1_fingerprint(const Record& handle) { return !handle.has("journal format"); }

void set_fingerprint(Record& handle, const std::vector<std::string>& fields) {
  handle.remove("ingredient");
  handle.add_all("ingredient", fields);
  handle.set("journal format", 2);
}

}  // namespace fanfold::detail
