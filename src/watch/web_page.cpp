#include "watch/web_page.hpp"

#include <algorithm>

#include "table/writers.hpp"
#include "view/drawing.hpp"
#include "watch/downloads.hpp"
#include "watch/screen.hpp"

namespace fanfold::detail {
namespace {

std::string state_json(const StatusView& status_view) {
  const Progress& progress = status_view.progress;
  List workers;
  for (const WorkerStatus& worker : status_view.workers)
    workers.items.emplace_back(List{{worker.name, worker.state, format_count(worker.done)}});
  List failures;
  for (const auto& [index, kind, message, traceback] : status_view.failures)
    failures.items.emplace_back(
        List{{std::to_string(index), std::string(name_of(kind)), message, traceback}});
  const std::vector<std::string> formats = download_formats(status_view);
  const bool is_whole = status_view.state == "complete" || status_view.state == "target_reached" ||
                        status_view.state == "final";
  const double share = static_cast<double>(progress.done + progress.failed) /
                       static_cast<double>(std::max<Index>(progress.total.value_or(0), 1));

  Dict fields;
  fields.add("title", status_view.title);
  fields.add("state", status_view.state);
  fields.add("detail", status_view.detail);
  fields.add("progress", progress_of(status_view, std::nullopt, Charset::utf8));
  fields.add("share", is_whole ? Value(1.0) : progress.total ? Value(share) : Value());
  fields.add("plot", status_view.plot.series.empty() ? "" : svg_of(status_view.plot));
  fields.add("formats", List{{formats.begin(), formats.end()}});
  fields.add("unit", std::string(status_view.unit));
  fields.add("workers", std::move(workers));
  fields.add("failed", static_cast<std::int64_t>(progress.failed));
  fields.add("failures", std::move(failures));
  return json_text(fields);
}

}  // namespace

WebServer::Response page_response(const StatusView& status_view, std::string_view path) {
  if (path == "/") return {.type = "text/html; charset=utf-8", .body = std::string(page_html)};
  if (path == "/state") return {.type = "application/json", .body = state_json(status_view)};
  for (const std::string& format : download_formats(status_view)) {
    if (path == "/value" + format)
      return {.type = "application/octet-stream", .body = download_of(status_view, path)};
  }
  return {.status = "404 Not Found", .body = "There is nothing of that name.\n"};
}

}  // namespace fanfold::detail
