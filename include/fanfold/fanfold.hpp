#pragma once

#include "fanfold/pool.hpp"  // IWYU pragma: export
#include "fanfold/run.hpp"   // IWYU pragma: export
