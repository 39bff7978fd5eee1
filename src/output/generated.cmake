# Bundles the flame graph page's script and style sheet.
find_program(ROOTWARD_ESBUILD esbuild REQUIRED)
set(viewer_source ${PROJECT_SOURCE_DIR}/viewer)
set(viewer_build ${PROJECT_BINARY_DIR}/viewer)
file(GLOB_RECURSE viewer_modules CONFIGURE_DEPENDS ${viewer_source}/src/*)
file(MAKE_DIRECTORY ${viewer_build})

add_custom_command(
  OUTPUT ${viewer_build}/main.js ${viewer_build}/style.css
  COMMAND ${ROOTWARD_ESBUILD} ${viewer_source}/src/main.ts ${viewer_source}/src/style.css
          --bundle --minify --target=es2022 --log-level=warning --outdir=.
  DEPENDS ${viewer_modules} ${viewer_source}/tsconfig.json
  WORKING_DIRECTORY ${viewer_build}
  COMMENT "Bundling the flame graph page"
  VERBATIM)

rootward_embed(rootward_output viewer_script ${viewer_build}/main.js)
rootward_embed(rootward_output viewer_style ${viewer_build}/style.css)
