#include "runtime/user_engine.h"

#include <utility>

#include "runtime/maps/make_map.h"
#include "runtime/user_program.h"

namespace skep::runtime {
namespace {

class UserEngine final : public Engine {
 public:
  UserEngine(std::unique_ptr<Backend> backend, EngineOptions options) {
    shared_.backend = std::move(backend);
    shared_.options = std::move(options);
    shared_.registry.host_helpers = adapt_host_helpers(shared_.options.helpers);
  }

  Map& create_map(const MapSpec& spec) override {
    const std::scoped_lock lock(shared_.mutex);
    UserMap& map = *maps_.emplace_back(make_map(spec, shared_.registry));
    map.set_id(shared_.registry.maps.add(&map));
    if (map.values() != nullptr) shared_.registry.regions.add(map.values());
    return map;
  }

  LoadedProgram& load(Program program, std::span<Map* const> maps, TracedFunction traced) override {
    const std::scoped_lock lock(shared_.mutex);
    UserProgram& loaded = *programs_.emplace_back(
        std::make_unique<UserProgram>(shared_, std::move(program), maps, traced));
    loaded.translate();
    return loaded;
  }

 private:
  Shared shared_;
  std::vector<std::unique_ptr<UserMap>> maps_;
  std::vector<std::unique_ptr<UserProgram>> programs_;
};

}  // namespace

std::unique_ptr<Engine> make_user_engine(std::unique_ptr<Backend> backend, EngineOptions options) {
  return std::make_unique<UserEngine>(std::move(backend), std::move(options));
}

}  // namespace skep::runtime
