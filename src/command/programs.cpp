#include "command/programs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "command/words.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

/// The word as a program gets it, if that is the same in every task.
std::optional<std::string> fixed_word(std::string_view typed) {
  std::optional<std::vector<std::string>> words = plain_words(typed);
  if (!words || words->size() != 1 || typed.find('{') != std::string_view::npos) return std::nullopt;
  return std::move(words->front());
}

std::string_view program_family(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.substr(0, name.find_last_not_of("0123456789.") + 1);
}

std::optional<std::uint64_t> file_digest(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  Hasher hasher;
  hasher.add(Blob::file(file.release(), static_cast<std::size_t>(status.st_size)));
  return hasher.digest();
}

bool mentions(std::string_view code, std::string_view name) {
  for (std::size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    const bool starts_word = at == 0 || !is_name_character(code[at - 1]);
    if (starts_word && (end == code.size() || !is_name_character(code[end]))) return true;
  }
  return false;
}

class CodeFinder {
 public:
  explicit CodeFinder(const Shell& shell) : shell_(shell) {}

  void add_functions(std::string code) {
    std::map<std::string, std::string> unused = exported_functions();
    for (auto function = unused.begin(); function != unused.end();) {
      if (!mentions(code, function->first)) {
        ++function;
        continue;
      }
      digests_.emplace("the function " + function->first, hash_bytes(bytes_of(function->second)));
      code += function->second;
      unused.erase(function);
      function = unused.begin();
    }
  }

  void add_command(std::span<const std::string> words) {
    for (bool is_wrapped = false; !words.empty(); words = words.subspan(1)) {
      const std::string name = fixed_word(words.front()).value_or("");
      const bool is_program = !shell_.defines(name) && add_file("the program " + name, find_program(name));
      const std::string_view family = name == "." ? "source" : program_family(name);
      if (is_listed(family,
                    "source sh bash dash zsh python pypy perl ruby node julia Rscript lua php octave")) {
        return add_script(words.subspan(1));
      }
      const bool wraps = is_listed(family, "env exec nice nohup timeout taskset numactl stdbuf srun mpirun");
      if (!wraps && (is_program || !is_wrapped)) return;
      is_wrapped = true;
    }
  }

  std::vector<Ingredient> ingredients() const {
    std::vector<Ingredient> found;
    found.reserve(digests_.size());
    for (const auto& [name, digest] : digests_) found.push_back({name, text("{:016x}", digest), true});
    return found;
  }

 private:
  // Only the first operand, since a later one may be a file that the run writes.
  void add_script(std::span<const std::string> arguments) {
    const auto operand = std::find_if(arguments.begin(), arguments.end(),
                                      [](const std::string& word) { return !word.starts_with('-'); });
    if (operand == arguments.end()) return;
    if (const auto path = fixed_word(*operand)) add_file("the script " + *path, path);
  }

  bool add_file(const std::string& name, const std::optional<std::string>& path) {
    const std::optional<std::uint64_t> digest = path ? file_digest(*path) : std::nullopt;
    if (digest) digests_.emplace(name, *digest);
    return digest.has_value();
  }

  const Shell& shell_;
  std::map<std::string, std::uint64_t> digests_;
};

}  // namespace

void check_first_program(std::string_view typed, const CommandTemplate& command, const Shell& shell) {
  if (command.commands().empty() || shell.reads_startup_file()) return;
  const std::string& first = command.commands().front().front();
  // After an assignment PATH may differ, "(" defines a function, and "||" expects the failure.
  if (!typed.starts_with(first) || typed.find("||") != std::string_view::npos) return;
  const std::size_t next = typed.find_first_not_of(" \t", first.size());
  if (next != std::string_view::npos && is_one_of(typed[next], "(<>")) return;
  const std::optional<std::string> name = fixed_word(first);
  if (!name || shell.defines(*name) || find_program(*name)) return;

  const bool is_path = name->find('/') != std::string::npos;
  const bool exists = ::access(name->c_str(), F_OK) == 0;
  std::string cause = is_path ? "there is no such file" : "there is no such command on PATH";
  if (exists) cause = is_path ? "it is not an executable file (try chmod +x)" : cause + "; try ./" + *name;
  throw InvalidInput(text("cannot run {}: {}", excerpt(*name, 200), cause));
}

std::vector<Ingredient> code_ingredients(std::string_view typed, const CommandTemplate& command,
                                         const Shell& shell) {
  CodeFinder finder(shell);
  finder.add_functions(std::string(typed));
  for (const std::vector<std::string>& words : command.commands()) finder.add_command(words);
  return finder.ingredients();
}

}  // namespace fanfold::detail
