#include "testing/world_statements.h"

#include "base/error.h"
#include "base/text.h"
#include "testing/literals.h"
#include "testing/network_statements.h"
#include "ukernel/world/files.h"
#include "ukernel/world/scene.h"
#include "ukernel/world/tasks.h"
#include "ukernel/world/user_memory.h"
#include "ukernel/world/values.h"
#include "ukernel/world/world.h"

namespace skep::testing {
namespace {

using ukernel::Scene;
using ukernel::Tasks;
using ukernel::World;

Json take_assigned(Words& words) {
  words.require("=");
  return take_pointee(words);
}

std::uint64_t take_number(Words& words) { return parse_word(words.take("a number")); }

WorldChange parse_current(Words& words) {
  return [value = take_assigned(words)](World& world) {
    auto& tasks = world.part<Tasks>();
    tasks.make_current(tasks.describe(value, &tasks.current()));
  };
}

WorldChange parse_task(Words& words) {
  words.accept("=");
  return
      [value = take_pointee(words)](World& world) { world.part<Tasks>().describe(value, nullptr); };
}

WorldChange parse_cgroup(Words& words) {
  const std::string path = words.take_path("a cgroup's path");
  const std::uint64_t id = words.accept("id") ? take_number(words) : 0;
  return [path, id](World& world) {
    ukernel::Cgroup& group = world.part<Tasks>().cgroup(path);
    if (id != 0) world.part<Tasks>().set_id(group, id);
  };
}

WorldChange parse_user(Words& words) {
  const std::uint64_t address = parse_word(words.take("an address"));
  std::string type;
  if (!words.accept("=")) {
    words.accept("struct");
    type = words.take("a type or \"=\"");
    words.require("=");
  }
  return [address, type, value = take_pointee(words)](World& world) {
    const std::optional<btf::Type> found =
        type.empty() ? std::nullopt : world.objects.find_type(type);
    if (!type.empty() && !found) fail("neither the kernel nor the object has a type {}", type);
    world.part<ukernel::UserMemory>().put(address, encode_for_user(world, value, found));
  };
}

WorldChange parse_file(Words& words) {
  const std::string path = words.take_path("a file's path");
  ukernel::Files::Attributes given;
  std::optional<Json> members;
  while (!words.is_done()) {
    if (words.accept("hash")) {
      given.hash = from_hex(words.take("hex digits"));
    } else if (words.accept("xattr")) {
      const std::string name = words.take("an attribute's name");
      given.xattrs[name] = words.take("its value");
    } else {
      members = take_assigned(words);
    }
  }
  return [path, given, members](World& world) {
    auto& files = world.part<ukernel::Files>();
    const ukernel::KernelObject inode = files.dentry(path).find("d_inode").target();
    if (!inode) fail(Remedy::kGiveBtf, "a file needs a kernel's types");
    if (members) fill(world, inode, *members);
    ukernel::Files::Attributes& known = files.attributes[inode.find("i_ino").get()];
    if (!given.hash.empty()) known.hash = given.hash;
    for (const auto& [name, value] : given.xattrs) known.xattrs[name] = value;
  };
}

// A CPU's number after the name picks that copy of a per-CPU variable.
WorldChange parse_ksym(Words& words) {
  const std::string name = words.take("a variable's name");
  const std::uint32_t cpu = parse_32_bits(words.take_bracketed().value_or("0"));
  return [name, cpu, value = take_assigned(words)](World& world) {
    if (world.objects.find_in_kernel(btf::Kind::kVariable, name)) world.symbols.place({}, {name});
    const ukernel::Symbols::Variable* variable = world.symbols.find_variable(name);
    if (variable == nullptr || !variable->type)
      fail("neither the kernel nor the object has a variable {}", name);
    if (cpu >= possible_cpus()) fail("there is no CPU {}", cpu);
    fill(world, {world, variable->address + (cpu * variable->cpu_stride), variable->type}, value);
  };
}

std::uint64_t address_named(World& world, const std::string& frame) {
  return parse_integer(frame) ? parse_word(frame) : world.symbols.function(frame) + 1;
}

WorldChange parse_stack(Words& words) {
  const bool is_users = words.accept("user");
  if (!is_users) words.require("kernel");
  std::vector<std::string> frames;
  if (!words.accept("none")) {
    do {
      frames.push_back(words.take("an address, or a function's name"));
      if (is_users) parse_word(frames.back());
    } while (words.accept(","));
  }
  return [is_users, frames](World& world) {
    auto& scene = world.part<Scene>();
    std::vector<std::uint64_t>& stack =
        (is_users ? scene.user_stack : scene.kernel_stack).emplace();
    for (const std::string& frame : frames) stack.push_back(address_named(world, frame));
  };
}

WorldChange parse_branch(Words& words) {
  const std::uint64_t from = take_number(words);
  words.require("to");
  return [from, to = take_number(words)](World& world) {
    auto& branches = world.part<Scene>().branches;
    branches.insert(branches.begin(), {from, to});
  };
}

WorldChange parse_counter(Words& words) {
  const std::uint32_t index = take_count(words);
  words.require("=");
  return [index, count = take_number(words)](World& world) {
    world.part<Scene>().counters[index] = count;
  };
}

WorldChange parse_cookie(Words& words) {
  return
      [cookie = take_number(words)](World& world) { world.part<Scene>().attach_cookie = cookie; };
}

WorldChange parse_session(Words& words) {
  const bool is_return = words.accept("return");
  if (!is_return) words.require("entry");
  return [is_return](World& world) {
    world.part<Scene>().is_session_return = is_return;
    if (!is_return) world.part<Scene>().session_cookie_address = 0;
  };
}

WorldChange parse_sysctl(Words& words) {
  std::string name = words.take_path("a sysctl's name");
  if (name.find('/') == std::string::npos) std::ranges::replace(name, '.', '/');
  const std::string value = words.accept("=") ? words.take("its value") : "";
  const auto written =
      words.accept("write") ? std::optional(words.take("its new value")) : std::nullopt;
  return
      [name, value, written](World& world) { world.part<Scene>().sysctl = {name, value, written}; };
}

WorldChange parse_seed(Words& words) {
  return [seed = take_number(words)](World& world) { world.random_state = seed; };
}

}  // namespace

const std::vector<WorldStatement>& world_statements() {
  static const std::vector<WorldStatement> all = [] {
    std::vector<WorldStatement> rows{
        {"current", parse_current}, {"task", parse_task},       {"cgroup", parse_cgroup},
        {"user", parse_user},       {"file", parse_file},       {"ksym", parse_ksym},
        {"stack", parse_stack},     {"branch", parse_branch},   {"counter", parse_counter},
        {"cookie", parse_cookie},   {"session", parse_session}, {"sysctl", parse_sysctl},
        {"seed", parse_seed},
    };
    std::ranges::copy(network_statements(), std::back_inserter(rows));
    return rows;
  }();
  return all;
}

}  // namespace skep::testing
