#!/usr/bin/env bash
# Makes bundle.js: TWGL for WebGL, and d3-zoom for the mouse's and the fingers' gestures.
# Their licences stand at its top, so that every report carries them. It needs Node and npm.
set -euo pipefail
bundle="$(cd "$(dirname "$0")" && pwd)/bundle.js"
cd "$(mktemp -d)"
npm install --silent twgl.js@7.0.0 d3-zoom@3.0.0 d3-selection@3.0.0 esbuild@0.28.2

cat >entry.js <<'END'
export { createProgramInfo, createBufferInfoFromArrays, setAttribInfoBufferFromArray,
  setBuffersAndAttributes, setUniforms } from "twgl.js";
export { zoom, zoomIdentity } from "d3-zoom";
export { select } from "d3-selection";
END
{
    echo "/*"
    for folder in node_modules/twgl.js node_modules/d3-*; do
        node -p "const { name, version } = require('./$folder/package.json'); name + ' ' + version"
        cat "$folder"/LICENSE*
        echo
    done
    echo "*/"
    npx esbuild entry.js --bundle --minify --global-name=libraries --legal-comments=none
} >"$bundle"
