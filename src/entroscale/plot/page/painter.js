// Puts points on a canvas. Each goes under those before it, so a picture can be finished later.
// `load` takes places and colours, and `paint` draws a run of them and waits until that is done.

const OPACITY = 0.85;
const RIM = [0.84, 0.06, 0.16];

const VERTEX_SHADER = `
  attribute vec2 place;
  attribute vec4 color;
  uniform vec2 scale, shift;
  uniform float size;
  varying vec3 shade;
  varying float width;
  void main() {
    gl_Position = vec4(place * scale + shift, 0, 1);
    gl_PointSize = size + 1.0;
    width = size + 1.0;
    shade = color.rgb;
  }`;
const FRAGMENT_SHADER = `
  precision mediump float;
  uniform float rim;
  varying vec3 shade;
  varying float width;
  void main() {
    float depth = width * (0.5 - length(gl_PointCoord - 0.5));
    vec3 color = mix(shade, vec3(${RIM}), clamp(rim + 1.0 - depth, 0.0, min(rim, 1.0)));
    gl_FragColor = vec4(color, 1) * ${OPACITY} * clamp(depth, 0.0, 1.0);
  }`;

function webglPainter(gl) {
  const program = libraries.createProgramInfo(gl, [VERTEX_SHADER, FRAGMENT_SHADER]);
  const buffers = libraries.createBufferInfoFromArrays(gl, {
    place: { numComponents: 2, data: new Float32Array(2) },
    color: { numComponents: 4, data: new Uint8Array(4) },
  });
  gl.useProgram(program.program);
  libraries.setBuffersAndAttributes(gl, program, buffers);
  gl.enable(gl.BLEND);
  gl.blendFunc(gl.ONE_MINUS_DST_ALPHA, gl.ONE);
  return {
    load(places, colors) {
      libraries.setAttribInfoBufferFromArray(gl, buffers.attribs.place, places);
      libraries.setAttribInfoBufferFromArray(gl, buffers.attribs.color, colors);
    },
    clear() {
      gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
      gl.clear(gl.COLOR_BUFFER_BIT);
    },
    paint(start, stop, { unit, left, top, size, rim }) {
      const { width, height } = gl.canvas;
      const scale = [(2 * unit) / width, (2 * unit) / height];
      const shift = [(2 * left) / width - 1, 1 - (2 * top) / height];
      libraries.setUniforms(program, { scale, shift, size, rim });
      gl.drawArrays(gl.POINTS, start, stop - start);
      gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
    },
  };
}

// Remote desktops and virtual machines often have no WebGL.
function plainPainter(pen) {
  let places, colors;
  return {
    load: (...arrays) => ([places, colors] = arrays),
    clear: () => pen.clearRect(0, 0, pen.canvas.width, pen.canvas.height),
    paint(start, stop, { unit, left, top, size, rim }) {
      Object.assign(pen, { globalCompositeOperation: "destination-over", globalAlpha: OPACITY });
      Object.assign(pen, { lineWidth: rim, strokeStyle: `rgb(${RIM.map((part) => 255 * part)})` });
      for (let i = start; i < stop; i++) {
        pen.fillStyle = `rgb(${colors[4 * i]},${colors[4 * i + 1]},${colors[4 * i + 2]})`;
        pen.beginPath();
        pen.arc(left + unit * places[2 * i], top - unit * places[2 * i + 1], (size - rim) / 2, 0, 7);
        if (rim) pen.stroke();
        pen.fill();
      }
      pen.getImageData(0, 0, 1, 1);
    },
  };
}

function painterFor(canvas) {
  const gl = canvas.getContext("webgl", { antialias: false, depth: false, preserveDrawingBuffer: true });
  return gl ? webglPainter(gl) : plainPainter(canvas.getContext("2d", { willReadFrequently: true }));
}
