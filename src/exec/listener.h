#pragma once

#include <functional>

#include "exec/call.h"

namespace skep::exec {

using Answerer = std::function<Reply(Call&)>;

// Answers a seccomp listener from now on. It starts threads as calls overlap, so that a long
// verification holds up no other call. They last as long as this process.
void serve_listener(int listener, Answerer answer);

}  // namespace skep::exec
