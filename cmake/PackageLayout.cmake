# Run by CPack on the installed files, for where Debian's policy differs from a plain installation.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)

file(GLOB man_pages ${share}/man/man1/*.1)
if(man_pages)
  execute_process(COMMAND gzip -9n ${man_pages} COMMAND_ERROR_IS_FATAL ANY)
  # Debian's zsh looks in site-functions only under /usr/local.
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
endif()
