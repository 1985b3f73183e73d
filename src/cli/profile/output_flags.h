#pragma once

#include "cli/flags.h"
#include "cli/profile/formats.h"

namespace skep::cli {

// `usual` says, for the help, what is written if no file is named.
inline void add_output_flags(CLI::App& app, OutputFlags& flags, const std::string& usual) {
  app.add_option("--format", flags.format,
                 "html, svg, text, folded, pprof, speedscope or firefox (default: by the file's "
                 "ending)")
      ->type_name("NAME");
  app.add_option("-o,--output", flags.path, "The file to write (default: " + usual + ")")
      ->type_name("FILE");
  app.add_flag("--lines", flags.with_lines, "Tell frames apart by file and line");
  add_repeatable(app, "--source-dir", flags.source_folders, "FOLDER",
                 "Put sampled lines of sources here in the page (default: the current folder)");
  app.add_flag("--no-source", flags.has_no_source, "Put no source text in the page")
      ->excludes("--source-dir");
}

}  // namespace skep::cli
