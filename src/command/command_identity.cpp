#include "command/command_identity.hpp"

#include "base/text.hpp"
#include "command/code_finder.hpp"
#include "command/words.hpp"
#include "map/working_directory.hpp"

namespace fanfold::detail {

void identify_command(const MapRequest& request, const std::vector<std::string>& columns,
                      const CommandSpec& spec, RunSpec& run) {
  if (run.run_dir.empty()) return;
  std::vector<Ingredient>& ingredients = run.identity.ingredients;
  ingredients = {{"the command", request.command, true, true},
                 {"the task file's header", joined(columns, ","), false, true},
                 {.name = "the working directory",
                  .value = current_directory(),
                  .forceable = true,
                  .readable = true,
                  .advisory = true}};
  for (Ingredient& code : code_ingredients(request.command, spec.command, spec.shell)) {
    ingredients.push_back(std::move(code));
  }
}

}  // namespace fanfold::detail
