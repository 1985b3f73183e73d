#include "ukernel/maps/program_array.h"

#include <utility>

#include "ukernel/maps/value_pool.h"
#include "ukernel/user_program.h"

namespace skep::ukernel {

ProgramArray::ProgramArray(MapSpec given, const Shared& shared)
    : UserMap(std::move(given)),
      shared_(shared),
      slots_(allocate_items(spec().max_entries, sizeof(void*))) {}

bool ProgramArray::replace(std::uint32_t index, std::shared_ptr<UserProgram> program) {
  std::unique_lock lock(mutex_);
  slot(index).store(program == nullptr ? nullptr : &program->entry(), std::memory_order_release);
  auto old = held_.extract(index);
  if (program != nullptr) ++held_.emplace(index, std::move(program)).first->second->array_slots;
  lock.unlock();
  if (old.empty()) return false;
  --std::exchange(old.mapped(), nullptr)->array_slots;
  shared_.registry.rcu().collect();
  return true;
}

int ProgramArray::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                        std::uint32_t /*cpu*/) noexcept {
  if (flags != update_flag::kAny) return -EINVAL;
  if (index_in(key) >= spec().max_entries) return -E2BIG;
  std::shared_ptr<UserProgram> program = shared_.programs.find(index_in(value));
  if (program == nullptr) return -EBADF;
  const vm::Routine& entry = program->entry();
  if (entry.type == ProgramType::kExt || !admits(entry.type)) return -EINVAL;
  if (entry.has_replacement) return -EBUSY;
  replace(index_in(key), std::move(program));
  return 0;
}

int ProgramArray::remove(Key key) noexcept {
  if (index_in(key) >= spec().max_entries) return -E2BIG;
  return replace(index_in(key), nullptr) ? 0 : -ENOENT;
}

int ProgramArray::read(Key key, std::uint8_t* value) noexcept {
  const std::scoped_lock lock(mutex_);
  const vm::Routine* routine = at(index_in(key));
  if (routine == nullptr) return -ENOENT;
  write_unaligned(value, routine->program_id);
  return 0;
}

bool ProgramArray::reset() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [index, program] : held_) {
    slot(index).store(nullptr, std::memory_order_release);
    --program->array_slots;
  }
  held_.clear();
  return true;
}

}  // namespace skep::ukernel
