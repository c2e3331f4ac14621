// The three programs that `Renderer` runs, each as a vertex and a fragment shader.

/** Round dots. Those of the selected box take on its colour, and the others fade. */
export const POINTS = [`
  uniform mat4 camera;
  uniform mat4 intoSelected; // to a frame in which the selected box spans -1 to 1
  uniform vec4 tint; // its colour; alpha is 0 if there is none
  uniform vec2 run; // its first point and the one after its last, or -1 to take all inside it
  uniform float storey, cut, diameter, largest;
  layout(location = 0) in vec3 place;
  layout(location = 1) in vec3 color;
  layout(location = 2) in vec2 level; // the point's storey, and its height above that floor
  flat out vec3 shade;

  void main() {
    bool isHidden = (storey >= 0.0 && level.x != storey) || level.y > cut;
    gl_Position = isHidden ? vec4(2, 2, 2, 1) : camera * vec4(place, 1);
    gl_PointSize = clamp(diameter / gl_Position.w, largest / 8.0, largest);
    vec3 local = abs(intoSelected * vec4(place, 1)).xyz;
    bool isInside = max(local.x, max(local.y, local.z)) <= 1.0;
    bool isOwn = run.x < 0.0 ? isInside : gl_VertexID >= int(run.x) && gl_VertexID < int(run.y);
    shade = mix(color, isOwn ? tint.rgb : vec3(1), tint.a * (isOwn ? 0.6 : 0.3));
  }`, `
  flat in vec3 shade;
  out vec4 pixel;

  void main() {
    if (length(gl_PointCoord - 0.5) > 0.55) discard;
    pixel = vec4(shade, 1);
  }`];

/** Eye-dome lighting: a pixel darkens as it lies behind its neighbours. It needs no normals. */
export const LIGHTING = [`
  void main() {
    gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1);
  }`, `
  uniform highp sampler2D colors, depths;
  uniform vec4 lens; // the camera's inverse, as far as it turns a stored depth into metres
  uniform float reach, relief; // how far a neighbour is, and the metres of a marked step
  out vec4 pixel;

  float metres(float depth) {
    vec2 seen = mat2(lens) * vec2(2.0 * depth - 1.0, 1);
    return -seen.x / seen.y;
  }

  float drop(float own, vec2 direction) {
    vec2 place = (gl_FragCoord.xy + reach * direction) / vec2(textureSize(depths, 0));
    return clamp((own - metres(texture(depths, place).r)) / relief, 0.0, 1.0);
  }

  void main() {
    gl_FragDepth = texelFetch(depths, ivec2(gl_FragCoord), 0).r;
    pixel = texelFetch(colors, ivec2(gl_FragCoord), 0);
    float own = metres(gl_FragDepth);
    float shadow = drop(own, vec2(1, 0)) + drop(own, vec2(-1, 0))
      + drop(own, vec2(0, 1)) + drop(own, vec2(0, -1));
    // Even white points must stand out from the background.
    pixel.rgb *= gl_FragDepth < 1.0 ? 0.97 - 0.16 * shadow : 1.0 - 0.015 * shadow;
  }`];

/**
 * WebGL's own lines are one pixel wide, so each is two triangles, trimmed to round ends. They are
 * read from a texture, because instances are very slow where the browser draws without a GPU.
 */
export const LINES = [`
  uniform mat4 camera;
  uniform vec2 viewport; // in CSS pixels, as widths and dashes are
  uniform highp sampler2D segments; // three texels each: start and width, end and dash, colour
  flat out vec4 shade;
  flat out vec3 shape; // length, radius and dash
  out vec2 spot; // pixels along the line and across it

  const vec2 CORNERS[6] = vec2[](vec2(-1), vec2(1, -1), vec2(1), vec2(-1), vec2(1), vec2(-1, 1));

  vec4 texel(int part) {
    int place = gl_VertexID / 6 * 3 + part, columns = textureSize(segments, 0).x;
    return texelFetch(segments, ivec2(place % columns, place / columns), 0);
  }

  vec4 inFront(vec4 own, vec4 other) {
    float ahead = own.z + own.w;
    return ahead >= 0.0 ? own : mix(own, other, ahead / (ahead - other.z - other.w));
  }

  void main() {
    vec4 start = texel(0), end = texel(1);
    vec4 a = camera * vec4(start.xyz, 1), b = camera * vec4(end.xyz, 1);
    vec4 first = inFront(a, b), last = inFront(b, a);
    vec3 from = first.xyz / first.w, to = last.xyz / last.w;
    vec2 span = (to.xy - from.xy) * viewport / 2.0;
    vec2 along = length(span) > 1e-3 ? normalize(span) : vec2(1, 0);
    vec2 corner = CORNERS[gl_VertexID % 6] * (start.w / 2.0 + 2.0);
    vec2 offset = mat2(along, -along.y, along.x) * corner * 2.0 / viewport;
    bool isBehind = max(a.z + a.w, b.z + b.w) < 0.0, isEnd = corner.x > 0.0;
    gl_Position = isBehind ? vec4(2, 2, 2, 1) : vec4((isEnd ? to : from) + vec3(offset, 0), 1);
    spot = corner + vec2(isEnd ? length(span) : 0.0, 0);
    shade = texel(2);
    shape = vec3(length(span), start.w / 2.0, end.w);
  }`, `
  uniform float opacity, pixelRatio;
  flat in vec4 shade;
  flat in vec3 shape;
  in vec2 spot;
  out vec4 pixel;

  void main() {
    float away = distance(spot, vec2(clamp(spot.x, 0.0, shape.x), 0));
    float cover = clamp((shape.y - away) * pixelRatio + 0.5, 0.0, 1.0);
    // A pale rim sets the line off from a scan of any colour.
    float rim = 0.55 * shade.a * clamp((shape.y + 1.0 - away) * pixelRatio + 0.5, 0.0, 1.0);
    float both = cover + (1.0 - cover) * rim;
    if (both == 0.0 || (shape.z > 0.0 && mod(spot.x, 1.7 * shape.z) > shape.z)) discard;
    pixel = vec4(mix(vec3(1), shade.rgb, cover / both), shade.a * both * opacity);
  }`];
