#include "batch/submission.hpp"

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "batch/job_script.hpp"
#include "engine/redis/job_key.hpp"
#include "journal/mismatch.hpp"
#include "staging/archive.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view among_files = "files/";

std::vector<Ingredient> ingredients_in(const Record& record) {
  std::vector<Ingredient> ingredients;
  for (const std::string& each : record.all("ingredient")) {
    const std::size_t end = each.find('\0');
    ingredients.push_back({each.substr(1, end - 1), each.substr(end + 1), each.starts_with('+')});
  }
  return ingredients;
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
    archive.add_file(text("{}/{}", submission.files.home, file.path),
                     text("sent/{}{}", among_files, file.path));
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
  std::vector<Ingredient> ingredients = submission.identity.ingredients;
  ingredients.push_back(
      {"the cluster", text("{} {} {}", cluster.remote, cluster.backend, cluster.directory)});
  ingredients.push_back({"the tasks' folder", submission.task_dirs});
  Record call;
  for (const Ingredient& each : ingredients)
    call.add("ingredient", text("{}{}{}{:016x}", each.forceable ? '+' : '-', each.name, '\0',
                                hash_bytes(bytes_of(each.value))));
  call.add("fingerprint", text("{:016x}", hash_bytes(bytes_of(call.encode()))));
  return call;
}

void check_same_call(const std::string& folder, const Record& handle, const Record& call, bool force) {
  std::vector<std::string> no_warnings;
  check_same_run(folder, {.ingredients = ingredients_in(handle)}, {ingredients_in(call), std::nullopt, force},
                 no_warnings);
}

}  // namespace fanfold::detail
