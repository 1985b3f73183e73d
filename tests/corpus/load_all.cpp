// Offers each program of each object to the running kernel, alone, as the corpus's records did:
//
//   skep-load-all [--target BTF KALLSYMS] [[--inner MAP=SHAPE] OBJ]...
//
// A line for each program: the object, its name, the instructions processed, and any refusal.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/output.h"
#include "loader/engines.h"
#include "loader/inner_maps.h"
#include "loader/loaded_object.h"
#include "loader/target_files.h"
#include "object/read_object.h"

namespace skep {
namespace {

// The verifier looks at the size of no hash map or ring buffer, and large ones are slow to make.
void settle_maps(Object& object) {
  for (MapDefinition& map : object.maps) {
    MapSpec& spec = map.spec;
    const bool is_storage = info(spec.type).name.ends_with("storage");
    const bool can_shrink =
        (info(spec.type).contents == MapContents::kKeyed && spec.type != MapType::kLpmTrie) ||
        spec.type == MapType::kStackTrace || spec.type == MapType::kRingbuf;
    if (can_shrink || (spec.max_entries == 0 && !is_storage)) spec.max_entries = 1;
    map.slots.clear();
  }
}

void load_each_program(const std::string& path, std::span<const InnerMaps> inner_maps,
                       Target& target) {
  Object object = read_object(path);
  describe_inner_maps({&object, 1}, inner_maps);
  settle_maps(object);
  for (std::uint32_t index = 0; index < object.functions.size(); ++index) {
    if (!object.functions[index].is_program()) continue;
    std::string outcome;
    try {
      const std::unique_ptr<Engine> engine = make_engine(EngineKind::kKernel);
      LoadedObject loaded(*engine, target, object, {});
      outcome = fmt::format("{}\t", loaded.program(index).processed_instructions().value_or(0));
    } catch (const Error& error) {
      outcome = error.what();
      std::ranges::replace_if(
          outcome, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
      outcome.insert(0, "\t");
    }
    write_output(fmt::format("{}\t{}\t{}\n", path, object.functions[index].name, outcome));
    flush_output();
  }
}

void load_all(const std::vector<std::string>& arguments) {
  const bool is_given = arguments.size() >= 3 && arguments[0] == "--target";
  TargetFiles files =
      find_target_files(KernelFile::parse(is_given ? arguments[1] : ""), KernelFile::none());
  if (is_given) files.symbols = arguments[2];
  Target target(files);
  std::vector<InnerMaps> inner_maps;
  for (std::size_t at = is_given ? 3 : 0; at < arguments.size(); ++at) {
    if (arguments[at] == "--inner") {
      const std::string& text = arguments.at(++at);
      const std::size_t equals = text.find('=');
      inner_maps.push_back({text.substr(0, equals), parse_inner_map(text.substr(equals + 1))});
    } else {
      load_each_program(arguments[at], std::exchange(inner_maps, {}), target);
    }
  }
}

}  // namespace
}  // namespace skep

int main(int argc, char** argv) {
  try {
    skep::load_all({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    skep::write_notice(error.what());
    return 1;
  }
}
