# Bundles the flame graph page's script and style sheet. Each build folder installs
# the bundler for itself, so that two of them can be built at once.
find_program(ROOTWARD_NPM npm REQUIRED)
set(viewer_source ${PROJECT_SOURCE_DIR}/viewer)
set(viewer_build ${PROJECT_BINARY_DIR}/viewer)
set(viewer_manifests package.json package-lock.json .npmrc)
list(TRANSFORM viewer_manifests PREPEND ${viewer_source}/)
file(GLOB_RECURSE viewer_modules CONFIGURE_DEPENDS ${viewer_source}/src/*)
file(MAKE_DIRECTORY ${viewer_build})

add_custom_command(
  OUTPUT ${viewer_build}/installed
  COMMAND ${CMAKE_COMMAND} -E copy ${viewer_manifests} .
  COMMAND ${ROOTWARD_NPM} ci --omit=dev --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch installed
  DEPENDS ${viewer_manifests}
  WORKING_DIRECTORY ${viewer_build}
  COMMENT "Installing esbuild"
  VERBATIM)

add_custom_command(
  OUTPUT ${viewer_build}/main.js ${viewer_build}/style.css
  COMMAND node_modules/.bin/esbuild ${viewer_source}/src/main.ts ${viewer_source}/src/style.css
          --bundle --minify --target=es2022 --log-level=warning --outdir=.
  DEPENDS ${viewer_build}/installed ${viewer_modules} ${viewer_source}/tsconfig.json
  WORKING_DIRECTORY ${viewer_build}
  COMMENT "Bundling the flame graph page"
  VERBATIM)

rootward_embed(rootward_output viewer_script ${viewer_build}/main.js)
rootward_embed(rootward_output viewer_style ${viewer_build}/style.css)
