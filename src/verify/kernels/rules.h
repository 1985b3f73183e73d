#pragma once

#include <bitset>
#include <cstdint>

#include "abi/version.h"

namespace skep::verify {

// The ways in which kernels' verifiers differ. Logic asks for one by name, never for a version.
enum class Rule : std::uint8_t {
  // Numbers
  kLowHalfHasBounds,
  kXorKeepsBounds,
  kBitOperationsTakeRanges,  // OR, XOR and multiplication by what is not a constant.
  kRangesCompare,            // Two ranges decide and narrow a branch.
  kEqualityUsesRanges,
  kEqualityUsesBits,
  kHalvesInformEachOther,
  kSignedProducts,
  kWrappedSums,
  kNegationKeepsBounds,
  kQuotientsKeepBounds,
  kMasksFork,
  kCopiesAreLinked,
  kNarrowCopiesAreLinked,
  kConstantsAreNotLinked,
  kLinksHaveOffsets,
  kLinksAreTraced,
  kFiveLinks,
  kLoneIdsAreCleared,
  kProcessorIdIsBounded,
  // Memory
  kFrozenDataIsConstant,
  kRangesSpill,
  kNarrowSpills,
  kImmediatesSpill,
  kAnyNumberSpills,
  kVariableStackOffsets,
  kUnwrittenStackIsReadable,
  kReadsGrowTheStack,
  kHelperInputsSurvive,
  kPacketEndIsRemembered,
  kOpenRangesReachFurther,
  kConstantKeysAreFound,
  kNullnessSpreads,
  kMapsAreNotNull,
  kPointersHaveTrust,
  kTracepointArgumentsMayBeNull,
  kKernelMemoryIsHelperInput,
  kOffsetsAreRanges,
  // Calls
  kGlobalFunctions,
  kGlobalFunctionsTakeMemory,
  kGlobalFunctionsAreLazy,
  kGlobalFunctionsMayBeVoid,
  kArgumentTags,
  kTailCallsInFunctions,
  kTailCallsReturn,
  kCallsMayMoveThePacket,
  kCallbacksRepeat,
  kFramesRoundTo16,
  kSixteenFrames,
  kFastCalls,
  kTrustIsTheDefault,
  // Pruning
  kArithmeticSpreadsPrecision,
  kCheckpointsForgetPrecision,
  kPrecisionCrossesCalls,
  kPrecisionFollowsAnySpill,
  kResultsArePrecise,
  kIdsAreCompared,
  kLongHistoriesSave,
  kRegisterLivenessIsStatic,
  kStackLivenessByCallChain,
  kPeakIsAMaximum,
  kCount,
};

class Rules {
 public:
  explicit Rules(KernelVersion kernel);

  bool has(Rule rule) const { return held_[static_cast<std::size_t>(rule)]; }

 private:
  std::bitset<static_cast<std::size_t>(Rule::kCount)> held_;
};

}  // namespace skep::verify
