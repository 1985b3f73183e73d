#pragma once

#include <dlfcn.h>

#include "base/error.h"

// libcurl brings thirty libraries with it, and loading them would be half of every command's
// start-up. So it, and what uses it, is opened only when it is called:
//
//   SKEP_LATE(CURL, curl_easy_init)()
//
// skep_late_library() in cmake/layers.cmake gives the name of the file.
#define SKEP_LATE(library, function) \
  ::skep::find_late<decltype(function)>(SKEP_SONAME_OF_##library, #function)

namespace skep {

template <typename Function>
Function* find_late(const char* soname, const char* name) {
  void* library = dlopen(soname, RTLD_LAZY);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) fail("{}", dlerror());
  return reinterpret_cast<Function*>(function);
}

}  // namespace skep
