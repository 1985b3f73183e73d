#include "verifier/walk/steps.h"

namespace skep::verifier {
namespace {

bool is_per_cpu(btf::Type variable) {
  const std::optional<btf::Type> section =
      variable.btf().find(btf::Kind::kSection, ".data..percpu");
  for (std::uint32_t i = 0; section && i < section->count(); ++i) {
    if (section->placement(i).variable == variable.id()) return true;
  }
  return false;
}

Register point_at_ksym(btf::Type symbol) {
  if (symbol.is(btf::Kind::kFunction))
    return Register::pointer(Kind::kPtrToMem, 0, flag::kReadOnly);
  const btf::Type type = symbol.target().resolved();
  if (is_per_cpu(symbol)) return Register::btf_id(type, flag::kPerCpu);
  return type.is_composite()
             ? Register::btf_id(type, 0)
             : Register::pointer(Kind::kPtrToMem, type.size_bytes(), flag::kReadOnly);
}

Register load(Path& path, Instruction instruction) {
  const Program& program = path.subject.program;
  const std::uint64_t immediate = wide_immediate(program.code, path.slot);
  const auto index = static_cast<std::uint32_t>(immediate);
  switch (instruction.wide_kind()) {
    case WideKind::kNumber: return path.make_constant(immediate);
    case WideKind::kKsym:
      return point_at_ksym(
          path.subject.kernel_type({TypeId{index}, static_cast<std::uint32_t>(immediate >> 32)}));
    case WideKind::kSubprogram: {
      const std::size_t function = program.function_at(instruction.target(path.slot));
      if (!program.functions[function].declaration)
        reject(invalid("missing btf func_info"), "a callback needs BTF; compile with -g");
      if (path.subject.is_global(function))
        reject(invalid("callback function not static"),
               "{} is used as a callback, so it must be static", program.functions[function].name);
      return Register::pointer(Kind::kPtrToFunc, function);
    }
    case WideKind::kMapByIndex: return Register::pointer(Kind::kConstPtrToMap, index);
    default: break;
  }
  if (path.subject.maps[index].spec.type == MapType::kArena) return path.make_scalar();
  Register value = Register::pointer(Kind::kPtrToMapValue, index);
  value.offset = static_cast<std::int32_t>(immediate >> 32);
  return value;
}

}  // namespace

void step_ld_imm64(Path& path, Instruction instruction) {
  path.write(instruction.dst, load(path, instruction));
}

}  // namespace skep::verifier
