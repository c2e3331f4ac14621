// Draws points and lines with WebGL 2.

import { clamp, degrees } from "./geometry.js";
import { LIGHTING, LINES, POINTS } from "./shaders.js";

const BACKGROUND = [0.965, 0.969, 0.976, 1];
const TEXTURE_UNITS = { colors: 0, depths: 1, segments: 2 };
const SEGMENT_LENGTH = 12; // numbers, which the lines' vertex shader reads as three texels
const SEGMENTS_A_ROW = 512;
const OCCLUDED_OPACITY = 0.55;
const LARGEST_DOT = 12; // CSS pixels
const DOT_SPACINGS = 1.6; // scattered dots must overlap to make a closed surface

const rgb = hex => [1, 3, 5].map(at => parseInt(hex.slice(at, at + 2), 16) / 255);

export class Renderer {
  constructor(gl, cloud) {
    Object.assign(this, { gl, cloud, lineCount: 0 });
    this.points = this.#compile(POINTS);
    [[cloud.xyz, 3], [cloud.rgb, 3], [cloud.levels, 2]].forEach(([values, size], input) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
      gl.enableVertexAttribArray(input);
      const type = values instanceof Uint8Array ? gl.UNSIGNED_BYTE : gl.FLOAT;
      gl.vertexAttribPointer(input, size, type, true, 0, 0);
    });

    this.lighting = this.#compile(LIGHTING);
    this.lines = this.#compile(LINES);
    this.unlit = gl.createFramebuffer();
    this.textures = Object.entries(TEXTURE_UNITS).map(([name, unit]) => {
      const texture = gl.createTexture();
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
      const { program } = name === "segments" ? this.lines : this.lighting;
      gl.useProgram(program);
      gl.uniform1i(gl.getUniformLocation(program, name), unit);
      return texture;
    });
    gl.enable(gl.DEPTH_TEST);
    gl.blendFunc(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA);
  }

  /** Each stroke has `segments`, pairs of places, and their style. A pair of equals is a dot. */
  setLines(strokes) {
    this.lineCount = strokes.reduce((sum, { segments }) => sum + segments.length, 0);
    const { gl } = this, rows = Math.floor(this.lineCount / SEGMENTS_A_ROW) + 1;
    const values = new Float32Array(rows * SEGMENTS_A_ROW * SEGMENT_LENGTH);
    let offset = 0;
    for (const { segments, color, width, opacity = 1, dash = 0 } of strokes) {
      const [red, green, blue] = rgb(color);
      for (const [[x, y, z], [u, v, w]] of segments) {
        values.set([x, y, z, width, u, v, w, dash, red, green, blue, opacity], offset);
        offset += SEGMENT_LENGTH;
      }
    }
    gl.activeTexture(gl.TEXTURE0 + TEXTURE_UNITS.segments);
    const columns = SEGMENTS_A_ROW * SEGMENT_LENGTH / 4;
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA32F, columns, rows, 0, gl.RGBA, gl.FLOAT, values);
  }

  /** A `selected` box gives `color` to its `run` of points, or else to all that it holds. */
  draw(camera, { storey, cut, selected, color, run }) {
    const { gl, cloud } = this, pixelRatio = Math.min(devicePixelRatio, 2);
    this.#resize(Math.round(camera.width * pixelRatio), Math.round(camera.height * pixelRatio));
    const matrix = camera.matrix.toFloat32Array(), { range, isTop } = camera.pose;
    const dotAtTarget = DOT_SPACINGS * cloud.spacing * camera.pixelsPerMetre * pixelRatio;

    gl.bindFramebuffer(gl.FRAMEBUFFER, this.unlit);
    gl.disable(gl.BLEND);
    gl.depthMask(true);
    gl.depthFunc(gl.LESS);
    gl.clearColor(...BACKGROUND);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    this.#use(this.points, {
      camera: matrix, storey, cut,
      diameter: isTop ? dotAtTarget : dotAtTarget * range,
      largest: LARGEST_DOT * pixelRatio,
      intoSelected: (selected ? intoUnitBox(selected) : new DOMMatrix()).toFloat32Array(),
      run: run ?? [-1, -1],
      tint: selected ? [...rgb(color), 1] : [0, 0, 0, 0],
    });
    gl.drawArrays(gl.POINTS, 0, cloud.count);

    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.depthFunc(gl.ALWAYS);
    const { m33, m34, m43, m44 } = camera.lens.inverse();
    this.#use(this.lighting, {
      lens: [m33, m34, m43, m44],
      reach: Math.round(clamp(0.6 * dotAtTarget, 1.5 * pixelRatio, 4 * pixelRatio)),
      relief: Math.max(3 * cloud.spacing, 10 / camera.pixelsPerMetre),
    });
    gl.drawArrays(gl.TRIANGLES, 0, 3);

    // What lies behind the points still shows, more faintly.
    gl.enable(gl.BLEND);
    gl.depthMask(false);
    const viewport = [camera.width, camera.height];
    for (const [test, opacity] of [[gl.GREATER, OCCLUDED_OPACITY], [gl.LEQUAL, 1]]) {
      gl.depthFunc(test);
      this.#use(this.lines, { camera: matrix, viewport, opacity, pixelRatio });
      gl.drawArrays(gl.TRIANGLES, 0, 6 * this.lineCount);
    }
  }

  #resize(width, height) {
    if (this.size?.[0] === width && this.size[1] === height) return;
    const { gl } = this;
    [gl.canvas.width, gl.canvas.height] = this.size = [width, height];
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.unlit);
    [
      [gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
    ].forEach(([attachment, storage, format, type], unit) => {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.texImage2D(gl.TEXTURE_2D, 0, storage, width, height, 0, format, type, null);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, this.textures[unit], 0);
    });
  }

  /** The program and its inputs are left in use, to be set up. */
  #compile(sources) {
    const { gl } = this, pass = { program: gl.createProgram(), inputs: gl.createVertexArray() };
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((kind, index) => {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, `#version 300 es\nprecision highp float;\n${sources[index]}`);
      gl.compileShader(shader);
      gl.attachShader(pass.program, shader);
    });
    gl.linkProgram(pass.program);
    if (!gl.getProgramParameter(pass.program, gl.LINK_STATUS)) {
      throw new Error(gl.getProgramInfoLog(pass.program));
    }
    this.#use(pass, {});
    return pass;
  }

  #use({ program, inputs }, uniforms) {
    const { gl } = this;
    gl.useProgram(program);
    gl.bindVertexArray(inputs);
    for (const [name, value] of Object.entries(uniforms)) {
      const location = gl.getUniformLocation(program, name);
      if (value.length === 16) gl.uniformMatrix4fv(location, false, value);
      else if (value.length) gl[`uniform${value.length}fv`](location, value);
      else gl.uniform1f(location, value);
    }
  }
}

function intoUnitBox({ center, size, yaw }) {
  return new DOMMatrix()
    .scale(...size.map(length => 2 / length))
    .rotate(0, 0, -degrees(yaw))
    .translate(...center.map(value => -value));
}
