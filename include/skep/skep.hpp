// The C interface of skep.h, with handles that close themselves and failures that throw. It needs
// C++20. Options have their `size` filled in.
#ifndef SKEP_SKEP_HPP
#define SKEP_SKEP_HPP

#include <skep/skep.h>

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace skep {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  explicit Error(skep_status status)
      : std::runtime_error(skep_last_error()), status_(status), log_(skep_last_log()) {}
  skep_status status() const { return status_; }

  // Empty unless a verifier rejected a program.
  const char* log() const { return log_.what(); }

 private:
  skep_status status_;
  std::runtime_error log_;  // Unlike a string, it is copied without throwing.
};

namespace detail {

inline void check(skep_status status) {
  if (status != SKEP_OK) throw Error(status);
}

inline bool was_found(skep_status status) {
  if (status != SKEP_NOT_FOUND) check(status);
  return status == SKEP_OK;
}

template <typename Options>
const Options* sized(Options& options) {
  options.size = sizeof options;
  return &options;
}

template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

// Carries a function into a C callback, and its exception back out.
template <typename Function>
struct Callback {
  explicit Callback(Function& given) : function(given) {}

  template <typename... Arguments>
  static void call(void* self, Arguments... arguments) noexcept {
    auto& callback = *static_cast<Callback*>(self);
    try {
      if (!callback.thrown) callback.function(arguments...);
    } catch (...) {
      callback.thrown = std::current_exception();
    }
  }

  static void pass_bytes(const void* bytes, std::size_t size, void* self) noexcept {
    call(self, bytes, size);
  }

  void finish(skep_status status) const {
    if (thrown) std::rethrow_exception(thrown);
    check(status);
  }

  Function& function;
  std::exception_ptr thrown;
};

template <typename T, void (*kClose)(T*)>
class Owner {
 public:
  T* get() const { return handle_.get(); }

 protected:
  template <typename Open, typename... Arguments>
  explicit Owner(Open open, Arguments... arguments) {
    T* handle = nullptr;
    check(open(arguments..., &handle));
    handle_.reset(handle);
  }

 private:
  std::unique_ptr<T, void (*)(T*)> handle_{nullptr, kClose};
};

}  // namespace detail

struct Verdict {
  skep_answer answer;
  std::uint32_t processed_insns;
  std::string message;
  bool borrowed = false;
  bool estimated = false;
  bool passed = false;
};

class Map;

class Object : public detail::Owner<skep_object, skep_object_close> {
 public:
  explicit Object(const std::string& path) : Owner(skep_object_open, path.c_str()) {}
  Object(std::span<const std::uint8_t> bytes, const std::string& name)
      : Owner(skep_object_open_memory, bytes.data(), bytes.size(), name.c_str()) {}

  static Object link(const std::vector<skep_object*>& objects,
                     const std::vector<skep_object*>& libraries = {}) {
    return {objects.data(), objects.size(), libraries.data(), libraries.size()};
  }

  void set(const std::string& variable, const std::string& json) {
    detail::check(skep_object_set(get(), variable.c_str(), json.c_str()));
  }
  void set_max_entries(const std::string& map, std::uint32_t entries) {
    detail::check(skep_object_set_max_entries(get(), map.c_str(), entries));
  }

  void use_map(const std::string& name, const Map& map);
  void use_fd(const std::string& name, int fd) {
    detail::check(skep_object_use_fd(get(), name.c_str(), fd));
  }

  // The first value of a global or a data section, in place.
  template <detail::Plain T>
  T& data(const std::string& name, std::size_t size = sizeof(T)) {
    void* address = nullptr;
    detail::check(skep_object_data(get(), name.c_str(), size, &address));
    return *static_cast<T*>(address);
  }

  Verdict verify(const std::string& program = "", skep_verify_options options = {}) {
    skep_verdict verdict{};
    detail::sized(verdict);
    detail::check(skep_verify(get(), program.c_str(), detail::sized(options), &verdict));
    return {verdict.answer,   verdict.processed_insns, verdict.message,
            verdict.borrowed, verdict.estimated,       verdict.passed};
  }

  // As JSON.
  std::string explain(const std::string& program = "", skep_verify_options options = {}) {
    const char* json = nullptr;
    detail::check(skep_explain(get(), program.c_str(), detail::sized(options), &json));
    return json;
  }

 private:
  Object(skep_object* const* objects, std::size_t count, skep_object* const* libraries,
         std::size_t library_count)
      : Owner(skep_object_link, objects, count, libraries, library_count) {}
};

class Engine : public detail::Owner<skep_engine, skep_engine_close> {
 public:
  explicit Engine(skep_engine_options options = {})
      : Owner(skep_engine_open, detail::sized(options)) {}
};

// A view, which lasts as long as its instance.
class Map {
 public:
  explicit Map(skep_map* map) : map_(map) {}
  skep_map* get() const { return map_; }
  int fd() const { return skep_map_fd(map_); }
  void pin(const std::string& path) const { detail::check(skep_pin(fd(), path.c_str())); }

  template <detail::Plain Value, detail::Plain Key>
  std::optional<Value> lookup(const Key& key) const {
    Value value{};
    if (!detail::was_found(skep_map_lookup(map_, &key, sizeof key, &value, sizeof value)))
      return std::nullopt;
    return value;
  }

  template <detail::Plain Key, detail::Plain Value>
  void update(const Key& key, const Value& value, std::uint64_t flags = SKEP_ANY) const {
    detail::check(skep_map_update(map_, &key, sizeof key, &value, sizeof value, flags));
  }

  // Returns whether it was there.
  template <detail::Plain Key>
  bool erase(const Key& key) const {
    return detail::was_found(skep_map_delete(map_, &key, sizeof key));
  }

  template <detail::Plain Key>
  std::vector<Key> keys() const {
    std::vector<Key> keys;
    for (Key next{}; detail::was_found(
             skep_map_next_key(map_, keys.empty() ? nullptr : &keys.back(), &next, sizeof next));)
      keys.push_back(next);
    return keys;
  }

  // Calls visit(key, value) for each entry. With `takes`, each is erased as it is read.
  template <detail::Plain Key, detail::Plain Value, typename Visit>
  void for_each(Visit visit, bool takes = false) const {
    read_all(sizeof(Key), sizeof(Value), takes,
             [&](const void* keys, const void* values, std::size_t count) {
               for (std::size_t i = 0; i < count; ++i)
                 visit(static_cast<const Key*>(keys)[i], static_cast<const Value*>(values)[i]);
             });
  }

  template <detail::Plain Key, detail::Plain Value>
  void update_batch(std::span<const Key> keys, std::span<const Value> values) const {
    if (keys.size() != values.size()) throw std::invalid_argument("each key needs one value");
    std::size_t count = keys.size();
    detail::check(skep_map_update_batch(map_, keys.data(), sizeof(Key), values.data(),
                                        sizeof(Value), &count));
  }

  // Stops at the first key that is not there, and returns how many came before it.
  template <detail::Plain Key>
  std::size_t erase_batch(std::span<const Key> keys) const {
    std::size_t count = keys.size();
    detail::was_found(skep_map_delete_batch(map_, keys.data(), sizeof(Key), &count));
    return count;
  }

  std::span<std::uint8_t> memory() const {
    void* start = nullptr;
    std::size_t size = 0;
    detail::check(skep_map_memory(map_, &start, &size));
    return {static_cast<std::uint8_t*>(start), size};
  }

  // The waiting records of a ring buffer or a perf event array.
  std::vector<std::vector<std::uint8_t>> drain(std::uint64_t* lost = nullptr) const {
    std::vector<std::vector<std::uint8_t>> records;
    drain_bytes(lost, [&](const void* record, std::size_t size) {
      const auto* bytes = static_cast<const std::uint8_t*>(record);
      records.emplace_back(bytes, bytes + size);
    });
    return records;
  }

  // False if the time ran out, or a signal came, before a record did. Negative is for ever.
  bool wait(std::chrono::duration<int, std::milli> timeout) const {
    return detail::was_found(skep_map_wait(map_, timeout.count()));
  }

  int poll_fd() const {
    int descriptor = -1;
    detail::check(skep_map_poll_fd(map_, &descriptor));
    return descriptor;
  }

 protected:
  template <typename Receive>
  void read_all(std::size_t key_size, std::size_t value_size, bool takes, Receive receive) const {
    detail::Callback<Receive> callback(receive);
    const auto pass_on = [](const void* keys, const void* values, std::size_t count, void* data) {
      detail::Callback<Receive>::call(data, keys, values, count);
    };
    callback.finish(skep_map_read_all(map_, key_size, value_size, takes, pass_on, &callback));
  }

  template <typename Receive>
  void drain_bytes(std::uint64_t* lost, Receive receive) const {
    detail::Callback<Receive> callback(receive);
    callback.finish(skep_map_drain(map_, callback.pass_bytes, &callback, lost));
  }

 private:
  skep_map* map_;
};

inline void Object::use_map(const std::string& name, const Map& map) {
  detail::check(skep_object_use_map(get(), name.c_str(), map.get()));
}

class Instance : public detail::Owner<skep_instance, skep_instance_close> {
 public:
  Instance(const Engine& engine, const Object& object)
      : Owner(skep_load, engine.get(), object.get()) {}

  // It lasts as long as the instance.
  skep_program* program(const std::string& name = "") const {
    skep_program* found = nullptr;
    detail::check(skep_instance_program(get(), name.c_str(), &found));
    return found;
  }

  Map map(const std::string& name) const {
    skep_map* found = nullptr;
    detail::check(skep_instance_map(get(), name.c_str(), &found));
    return Map(found);
  }

  template <detail::Plain T>
  T global(const std::string& name) const {
    T value{};
    detail::check(skep_global_read(get(), name.c_str(), &value, sizeof value));
    return value;
  }

  template <detail::Plain T>
  void set_global(const std::string& name, const T& value) const {
    detail::check(skep_global_write(get(), name.c_str(), &value, sizeof value));
  }

  // A global or a data section, in place. Null if Linux will not map it.
  template <detail::Plain T>
  T* address_of(const std::string& name, std::size_t size = sizeof(T)) const {
    void* address = nullptr;
    detail::was_found(skep_instance_data(get(), name.c_str(), size, &address));
    return static_cast<T*>(address);
  }
};

// From layers such as "ipv4 dst=10.0.0.1 / tcp dport=443".
inline std::vector<std::uint8_t> packet(const std::string& layers) {
  const std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  detail::check(skep_packet(layers.c_str(), &bytes, &size));
  return {bytes, bytes + size};
}

inline std::string type_name(const skep_program* program) {
  return skep_program_type_name(program);
}

// The spans last until the runner's next run.
struct Result {
  std::uint64_t value;
  std::span<const std::uint8_t> packet;
  std::span<const std::uint8_t> context;
};

class Runner : public detail::Owner<skep_runner, skep_runner_close> {
 public:
  explicit Runner(skep_program* program, skep_runner_options options = {})
      : Owner(skep_runner_open, program, detail::sized(options)) {}

  Result run(std::span<const std::uint8_t> packet, std::span<const std::uint8_t> context = {}) {
    const skep_input input{sizeof input, packet.data(), packet.size(), context.data(),
                           context.size()};
    skep_result result{};
    detail::sized(result);
    detail::check(skep_run(get(), &input, &result));
    return {
        result.value, {result.packet, result.packet_size}, {result.context, result.context_size}};
  }

  // If it throws, `*done` is how many items came before the one that failed.
  void run_batch(std::span<skep_batch_item> items, std::span<const std::uint8_t> context = {},
                 std::size_t* done = nullptr) {
    std::size_t count = items.size();
    const skep_status status =
        skep_run_batch(get(), items.data(), &count, context.data(), context.size());
    if (done != nullptr) *done = count;
    detail::check(status);
  }

  void describe(const std::string& statements) {
    detail::check(skep_runner_describe(get(), statements.c_str()));
  }

  std::vector<std::string> effects() const {
    std::vector<std::string> all;
    while (const char* effect = skep_runner_effect(get(), all.size())) all.emplace_back(effect);
    return all;
  }
};

// Throws unless every test in the text passes.
inline void test(const std::string& text, skep_test_options options = {}) {
  detail::check(skep_test(text.c_str(), detail::sized(options)));
}

class Link : public detail::Owner<skep_link, skep_link_close> {
 public:
  explicit Link(skep_program* program, skep_attach_options options = {})
      : Owner(skep_attach, program, detail::sized(options)) {}
  Link(const Instance& instance, const std::string& name, skep_attach_options options = {})
      : Owner(skep_instance_attach, instance.get(), name.c_str(), detail::sized(options)) {}
  Link(const Instance& instance, const std::string& program, skep_program* target,
       const std::string& function)
      : Owner(skep_attach_to_function, instance.get(), program.c_str(), target, function.c_str()) {}

  // What an iterator writes in one walk.
  std::string read() const {
    std::string text;
    auto append = [&](const void* bytes, std::size_t size) {
      text.append(static_cast<const char*>(bytes), size);
    };
    detail::Callback callback(append);
    callback.finish(skep_link_read(get(), callback.pass_bytes, &callback));
    return text;
  }

  void replace(const skep_program* program) const {
    detail::check(skep_link_replace(get(), program));
  }

  int fd() const { return skep_link_fd(get()); }
  void pin(const std::string& path) const { detail::check(skep_pin(fd(), path.c_str())); }
};

}  // namespace v1
}  // namespace skep

#endif
