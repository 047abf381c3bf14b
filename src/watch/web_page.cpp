#include "watch/web_page.hpp"

#include <algorithm>

#include "table/writers.hpp"
#include "view/drawing.hpp"
#include "watch/downloads.hpp"
#include "watch/screen.hpp"

namespace fanfold::detail {
namespace {

std::string state_json(const Scene& scene) {
  const Progress& progress = scene.progress;
  List workers;
  for (const WorkerStatus& worker : scene.workers)
    workers.items.emplace_back(List{{worker.name, worker.state, format_count(worker.done)}});
  List failures;
  for (const auto& [index, kind, message, traceback] : scene.failures)
    failures.items.emplace_back(
        List{{std::to_string(index), std::string(name_of(kind)), message, traceback}});
  const std::vector<std::string> formats = download_formats(scene);
  const bool is_whole =
      scene.state == "complete" || scene.state == "target_reached" || scene.state == "final";
  const double share = static_cast<double>(progress.done + progress.failed) /
                       static_cast<double>(std::max<Index>(progress.total.value_or(0), 1));

  Dict fields;
  fields.add("title", scene.title);
  fields.add("state", scene.state);
  fields.add("detail", scene.detail);
  fields.add("progress", progress_of(scene, std::nullopt, Charset::utf8));
  fields.add("share", is_whole ? Value(1.0) : progress.total ? Value(share) : Value());
  fields.add("plot", scene.plot.series.empty() ? "" : svg_of(scene.plot));
  fields.add("formats", List{{formats.begin(), formats.end()}});
  fields.add("unit", std::string(scene.unit));
  fields.add("workers", std::move(workers));
  fields.add("failed", static_cast<std::int64_t>(progress.failed));
  fields.add("failures", std::move(failures));
  return json_text(fields);
}

}  // namespace

WebServer::Response page_response(const Scene& scene, std::string_view path) {
  if (path == "/") return {.type = "text/html; charset=utf-8", .body = std::string(page_html)};
  if (path == "/state") return {.type = "application/json", .body = state_json(scene)};
  for (const std::string& format : download_formats(scene)) {
    if (path == "/value" + format)
      return {.type = "application/octet-stream", .body = download_of(scene, path)};
  }
  return {.status = "404 Not Found", .body = "There is nothing of that name.\n"};
}

}  // namespace fanfold::detail
