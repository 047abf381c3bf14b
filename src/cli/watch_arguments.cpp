#include "cli/watch_arguments.hpp"

#include "base/settings.hpp"
#include "cli/flag_table.hpp"
#include "cli/flag_values.hpp"
#include "watch/watch.hpp"

namespace fanfold::detail {
namespace {

constexpr const char* watch_footer = R"(
It ends with the run, or with --web on Ctrl-C. A viewer may come and go, and the job never waits for one.

Examples:
  fanfold watch run
  fanfold watch --job detector --tally spectrum --web
  fanfold watch run --once -o mean.svg
)";

/// The port may be left out, which a flag table cannot say.
std::vector<std::string> with_port_given(std::span<const std::string> arguments) {
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool has_port =
        at + 1 < words.size() && words[at + 1].find_first_not_of("0123456789") == std::string::npos;
    if (words[at] == "--web" && !has_port) words[at] = "--web=0";
  }
  return words;
}

}  // namespace

int watch_from_arguments(std::span<const std::string> arguments) {
  using Text = const std::string&;
  FlagTable<WatchRequest> table{
      {"watch", watch_summary, "(RUN_DIR | --job NAME [--engine E] --tally NAME) [--web [PORT]] [-o FILE]",
       watch_footer},
      {{"--job", "NAME", "The job that has the tally; default: FANFOLD_JOB",
        [](WatchRequest& request, Text value) { request.job = value; }},
       {"--engine", "ENGINE", "shm or redis://HOST; default: FANFOLD_ENGINE, else shm",
        [](WatchRequest& request, Text value) { request.engine = value; }},
       {"--tally", "NAME", "The tally to show",
        [](WatchRequest& request, Text value) { request.tally = value; }},
       {"--web", "[PORT]", "Serve a page on loopback, and print its address",
        [](WatchRequest& request, Text value) {
          request.web_port = static_cast<unsigned>(parse_integer(value, 0, 65535));
        }},
       {"-o", "FILE", "Keep the plot in .svg, or the value in .json, .csv or .npy; repeatable",
        [](WatchRequest& request, Text value) { request.files.push_back(value); }, Repeats::yes},
       {"--once", "", "Show the present state, and end",
        [](WatchRequest& request, Text) { request.once = true; }}}};
  WatchRequest request;
  const std::vector<std::string> words = with_port_given(arguments);
  for (std::span<const std::string> rest = words; !rest.empty(); rest = rest.subspan(1)) {
    if (!table.parse(rest, request)) return 0;
    if (rest.empty()) break;
    if (!request.run_dir.empty()) table.refuse("give one run folder");
    request.run_dir = rest.front();
  }
  const bool names_tally = !request.job.empty() || !request.tally.empty() || request.engine;
  if (request.job.empty()) request.job = setting("FANFOLD_JOB").value_or("");
  if (request.run_dir.empty() ? request.job.empty() || request.tally.empty() : names_tally)
    table.refuse("give either a run folder, or --job and --tally");
  if (request.once && request.web_port) table.refuse("--once excludes --web");
  return run_watch(request);
}

}  // namespace fanfold::detail
