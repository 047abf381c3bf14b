#pragma once

namespace fanfold::detail {

/// Does all of `fanfold batch clerk`, the cluster's side of a job: it reads one request, and prints one
/// reply. A request may be repeated, as after a broken connection.
int run_login_agent();

}  // namespace fanfold::detail
