// BPF_ITER_CREATE. Linux runs an iterator's program as its file is read. Ours walks everything at
// once, and the file holds what the program printed.

#include "ukernel/effects.h"
#include "ukernel/network/run.h"
#include "ukernel/syscalls/command.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {
namespace {

void show_map(const KernelObject& shown, UserMap& map) {
  const MapSpec& spec = map.spec();
  shown["id"].set(map.id());
  shown["map_type"].set(static_cast<std::uint32_t>(spec.type));
  shown["key_size"].set(spec.key_bytes);
  shown["value_size"].set(spec.value_bytes);
  shown["max_entries"].set(spec.max_entries);
  shown["map_flags"].set(spec.flags);
  shown["name"].set_text(spec.name);
}

void show_program(const KernelObject& shown, UserProgram& loaded) {
  const Program& program = loaded.program();
  shown["type"].set(static_cast<std::uint32_t>(program.kind.type));
  shown["len"].set(program.code.size());
  shown["aux.id"].set(loaded.id());
  shown["aux.name"].set_text(program.name);
}

class Walk : Pinned {
 public:
  Walk(const Command& command, UserProgram& program)
      : command_(command),
        world_(*command.shared().world),
        runner_(program.make_runner({.cpu = command.process().cpu()})) {}

  // Shows each object as the kernel's struct of that name, and then a null pointer.
  template <typename T, std::invocable<const KernelObject&, T&> Fill>
  std::string over(const ObjectTable<T>& table, std::string_view struct_name, Fill fill) {
    std::unique_lock lock(world_.mutex);
    const KernelObject meta = make_meta();
    const KernelObject shown = world_.objects.make(struct_name);
    lock.unlock();
    std::uint64_t count = 0;
    for (auto id = table.id_after(0); id; id = table.id_after(*id)) {
      const std::shared_ptr<T> object = table.find(*id);
      if (object == nullptr) continue;
      lock.lock();
      meta["seq_num"].set(count++);
      fill(shown, *object);
      lock.unlock();
      run({meta.address(), shown.address()});
    }
    run({meta.address()});
    return std::move(text_);
  }

  // The program is shown a copy of each value, which is stored again if it has changed.
  std::string over_elements(UserMap& map) {
    std::unique_lock lock(world_.mutex);
    const KernelObject meta = make_meta();
    const KernelObject shown = world_.objects.make("bpf_map");
    show_map(shown, map);
    lock.unlock();
    KernelBuffer key_copy(world_);
    KernelBuffer value_copy(world_);
    Bytes key(map.spec().key_bytes);
    Bytes value(map.user_value_bytes());
    std::uint64_t count = 0;
    for (UserMap::Key last = nullptr;
         count < map.spec().max_entries && map.key_after(last, key.data()) == 0;
         last = key.data()) {
      if (map.read(key.data(), value.data()) != 0) continue;
      lock.lock();
      meta["seq_num"].set(count++);
      const Context context{meta.address(), shown.address(), key_copy.assign(key),
                            value_copy.assign(value)};
      lock.unlock();
      run(context);
      if (!std::ranges::equal(value, value_copy.bytes()))
        map.store(key.data(), value_copy.bytes().data(), update_flag::kExist, kFromUser);
    }
    run({meta.address(), shown.address()});
    return std::move(text_);
  }

 private:
  using Context = std::array<std::uint64_t, 4>;

  KernelObject make_meta() {
    const KernelObject meta = world_.objects.make("bpf_iter_meta");
    meta["seq"].target(true);
    return meta;
  }

  void run(const Context& context) {
    const RunResult result = runner_->run({.context = bytes_of(context)});
    if (result.fault) {
      command_.shared().options.notify(result.fault->message);
      throw Errno{EFAULT};
    }
    for (const Effect& each : result.effects) {
      if (each.name == effect::kOutput) text_ += each.text;
    }
  }

  const Command& command_;
  World& world_;
  std::unique_ptr<Runner> runner_;
  std::string text_;
};

}  // namespace

int commands::iter_create(const Command& command) {
  const auto given = command.attributes<uapi::iter_create_attr>();
  require(given.flags == 0, EINVAL);
  const std::shared_ptr<UserLink> link = command.object<UserLink>(given.link_fd);
  require(link->type == uapi::BPF_LINK_TYPE_ITER, EINVAL);
  std::unique_lock lock(command.tables().links_mutex);
  const std::shared_ptr<UserProgram> program = link->program;
  lock.unlock();
  Walk walk(command, *program);
  const Shared& shared = command.shared();
  if (link->tracepoint == "bpf_map")
    return command.process().open_text(walk.over(shared.maps, "bpf_map", show_map));
  if (link->tracepoint == "bpf_prog")
    return command.process().open_text(walk.over(shared.programs, "bpf_prog", show_program));
  if (link->tracepoint == "bpf_map_elem" && link->map != nullptr)
    return command.process().open_text(walk.over_elements(*link->map));
  command.lack("reading an iterator of " + link->tracepoint);
}

}  // namespace skep::ukernel
