#include "launch/plan.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "engine/choice.hpp"
#include "engine/secrets.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

/// What `join` reads.
constexpr std::array<std::string_view, 8> contract_variables = {
    "FANFOLD_JOB",     "FANFOLD_ENGINE", "FANFOLD_RANK",    "FANFOLD_SIZE",
    "FANFOLD_SERVERS", "FANFOLD_ROLE",   "FANFOLD_ATTEMPT", "FANFOLD_LAUNCHED"};

bool is_in_contract(std::string_view name) {
  return std::find(contract_variables.begin(), contract_variables.end(), name) != contract_variables.end();
}

bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_made_of_alphanumerics_and(std::string_view others, std::string_view word) {
  return !word.empty() && std::all_of(word.begin(), word.end(), [others](char next) {
    return is_digit(next) || (next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z') ||
           others.find(next) != std::string_view::npos;
  });
}

std::string shell_word(std::string_view value) {
  return is_made_of_alphanumerics_and("_+-./:,@", value) ? std::string(value) : in_single_quotes(value);
}

void check_is_local(const LaunchRequest& request) {
  constexpr std::string_view why = "is not available: this version of Fanfold launches only on this machine";
  if (request.via != Via::local) {
    throw InvalidInput(text("--via {} {}", via_names.at(static_cast<std::size_t>(request.via)), why));
  }
  if (request.host_file) throw InvalidInput(text("--host-file {}", why));
}

std::string job_name(const LaunchRequest& request) {
  if (request.job) return *request.job;
  // A launched member's FANFOLD_JOB names its own job, whose places are taken.
  const std::optional<std::string> inherited = setting("FANFOLD_JOB");
  if (inherited && !setting("FANFOLD_LAUNCHED")) return *inherited;
  std::random_device random;
  return text("launch-{:08x}{:08x}", random(), random());
}

}  // namespace

Plan::Plan(const LaunchRequest& request)
    : job_(job_name(request)), workers_(request.workers), size_(request.workers + request.servers) {
  check_is_local(request);
  const std::string engine = check_engine(request.engine);
  if (engine == "mpi") throw InvalidInput("the engine mpi needs ranks that mpirun or srun has started");
  if (size_ > most_launched) {
    throw InvalidInput(text("a job has at most {} workers and servers, not {}", most_launched, size_));
  }
  for (const std::string& assignment : request.assignments) add_assignment(assignment);
  add_defaults();
  common_.insert({{"FANFOLD_JOB", job_},
                  {"FANFOLD_ENGINE", engine},
                  {"FANFOLD_SIZE", std::to_string(size_)},
                  {"FANFOLD_SERVERS", std::to_string(request.servers)},
                  {"FANFOLD_LAUNCHED", "1"}});

  const std::optional<std::string> path = find_program(request.command.front(), users_value("PATH"));
  if (!path) refuse_program(request.command.front());
  invocation_ = {*path, request.command};
}

// No message shows the value, which may be a secret.
void Plan::add_assignment(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string_view name = assignment.substr(0, equals);
  const std::string shown = excerpt(name.substr(0, name.find(':')));
  if (equals == std::string_view::npos) throw InvalidInput(text("--env {}: give NAME=VALUE", shown));
  if (!is_made_of_alphanumerics_and("_", name) || is_digit(name.front())) {
    throw InvalidInput(text("--env {}: a name is letters, digits and _, and starts with no digit", shown));
  }
  if (is_in_contract(name)) throw InvalidInput(text("--env {}: launch sets this variable itself", shown));
  common_.insert_or_assign(std::string(name), assignment.substr(equals + 1));
}

void Plan::add_defaults() {
  // OpenMP allows a list, whose first entry is the outer level's.
  const long asked = std::strtol(users_value("OMP_NUM_THREADS").value_or("").c_str(), nullptr, 10);
  const long threads = asked > 0 ? asked : std::max(1U, usable_cores() / size_);
  for (const char* name : thread_variables) {
    if (!users_value(name)) common_.emplace(name, std::to_string(threads));
  }
  if (!users_value("PYTHONUNBUFFERED")) common_.emplace("PYTHONUNBUFFERED", "1");
}

std::optional<std::string> Plan::users_value(const char* name) const {
  const auto given = common_.find(name);
  return given == common_.end() ? setting(name) : given->second;
}

Plan::Variables Plan::variables(const Start& start) const {
  Variables all = common_;
  all.emplace("FANFOLD_ROLE", role(start.rank));
  all.emplace("FANFOLD_ATTEMPT", std::to_string(start.attempt));
  // A respawned process joins as a newcomer, if there is anybody to join.
  if (!start.is_respawn || size_ == 1) all.emplace("FANFOLD_RANK", std::to_string(start.rank));
  return all;
}

std::vector<std::string> Plan::environment(const Start& start) const {
  const Variables own = variables(start);
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view whole = *entry;
    const std::string_view name = whole.substr(0, whole.find('='));
    if (!own.contains(name) && !is_in_contract(name)) entries.emplace_back(whole);
  }
  for (const auto& [name, value] : own) entries.push_back(text("{}={}", name, value));
  return entries;
}

std::string Plan::shell_line(const Start& start) const {
  // `env` keeps the shell from running a builtin instead, but would take a name with = for a variable.
  std::string line = invocation_.arguments.front().find('=') == std::string::npos ? "env " : "";
  for (const auto& [name, value] : variables(start))
    line += text("{}={} ", name, shell_word(without_secrets(name + "=" + value).substr(name.size() + 1)));
  for (const std::string& argument : invocation_.arguments) line += shell_word(argument) + " ";
  line.back() = '\n';
  return line;
}

}  // namespace fanfold::detail
