#pragma once

namespace fanfold::detail {

/// Does all of `fanfold shepherd`, which a carrier starts on another host to run and watch processes there.
int run_shepherd();

}  // namespace fanfold::detail
