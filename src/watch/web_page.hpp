// The routes of `fanfold watch --web`.
#pragma once

#include "watch/status_view.hpp"
#include "watch/web_server.hpp"

namespace fanfold::detail {

/// page.html.
extern const std::string_view page_html;

/// The page at "/", what it shows at "/state", and downloads such as "/value.csv".
WebServer::Response page_response(const StatusView& view, std::string_view path);

}  // namespace fanfold::detail
