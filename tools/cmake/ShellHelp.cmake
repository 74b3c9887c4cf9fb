# The man page and the shells' completions, which the command writes itself. They are laid out in share/ as they are installed.

set(share ${PROJECT_BINARY_DIR}/share)
function(add_help_file path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${share}/${folder})
  add_custom_command(OUTPUT ${share}/${path} COMMAND dnstrace ${ARGN} > ${share}/${path} DEPENDS dnstrace)
  set(help_files ${help_files} ${share}/${path} PARENT_SCOPE)
endfunction()

add_help_file(man/man1/dnstrace.1 manual)
add_help_file(bash-completion/completions/dnstrace completion bash)
add_help_file(zsh/site-functions/_dnstrace completion zsh)
add_help_file(fish/vendor_completions.d/dnstrace.fish completion fish)
add_custom_target(shell_help ALL DEPENDS ${help_files})
install(DIRECTORY ${share}/ TYPE DATA)
