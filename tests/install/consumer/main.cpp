#include <cstdio>
#include <fanfold/error.hpp>
#include <fanfold/value.hpp>

int main() {
  fanfold::Dict fields;
  fields.add(std::string("mean"), 100.0);
  std::printf("%g\n", fields.at("mean").get<double>());
  try {
    fields.at("median");
  } catch (const fanfold::InvalidInput&) {
    std::puts("refused");  // An error that the library throws keeps its type in the program.
  }
}
