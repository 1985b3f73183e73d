#include "cli/wording.h"

#include "base/output.h"

namespace skep::cli {

std::string word_as_flag(Remedy remedy, const std::string& subject) {
  switch (remedy) {
    case Remedy::kKernelEngine: return "--engine kernel";
    case Remedy::kJitEngine: return "--engine jit";
    case Remedy::kInterpreter: return "--engine interp";
    case Remedy::kSetting: return "--set " + subject;
    case Remedy::kMapSize: return "--max-entries " + subject;
    case Remedy::kInnerMaps: return "--inner " + subject;
    case Remedy::kChooseProgram: return " with --prog";
    case Remedy::kGiveProgramType: return "; give one with --type, such as --type xdp";
    case Remedy::kGiveBtf: return "; give a file with --btf";
    case Remedy::kGiveKconfig: return " (see --kconfig)";
    case Remedy::kRaiseMaxSteps: return " (see --max-steps)";
    case Remedy::kRaiseMapSize: return " (see --max-entries)";
    case Remedy::kGiveMapSize: return "; give it a size with --max-entries " + subject + "=N";
    case Remedy::kGiveInnerMap: return "; give it with --inner";
    case Remedy::kDescribeInnerMap:
      return ", or give --inner " + subject + "=TYPE:KEY:VALUE:ENTRIES";
    case Remedy::kGiveAttachTarget:
    case Remedy::kGiveTracedFunction: return ": give that with --prog " + subject + "=TARGET";
    case Remedy::kGiveCpus: return " (see --cpus)";
    case Remedy::kGiveInterface: return ": give one with --interface";
    case Remedy::kGiveCgroup: return ": give its folder with --cgroup";
    case Remedy::kAttachToFunction: return ": use --attach";
    case Remedy::kRunAttached: return ": use skep run --attach, or skep attach --on-program";
    case Remedy::kPairWithFunction: return "; use --attach OBJ:PROG=FUNCTION";
    case Remedy::kSkipVerification: return "; --no-verify runs it all the same";
    case Remedy::kExplainBudget: return " with skep verify --explain";
  }
  return "";
}

void tell_user(const Message& message) { write_notice(message.text(word_as_flag)); }

}  // namespace skep::cli
