// A depth buffer that records which points of a mesh each pixel shows, and with which weights.
// A new frame then only recolours the pixels, whatever the size of the mesh. Plotly's 3-D traces would need WebGL,
// which remote desktops often lack.
"use strict";

class MeshRaster {
  constructor(width, height) {
    this.width = width;
    this.height = height;
    this.depths = new Float32Array(width * height).fill(-Infinity);
    this.pointIndices = new Int32Array(3 * width * height);
    this.weights = new Float32Array(3 * width * height);
    this.shades = new Float32Array(width * height);
  }

  /** Draws a triangle of vertices {x, y, depth, index}, in pixels. `shade` scales its colours. */
  addTriangle(a, b, c, shade = 1) {
    const area = (b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y);
    if (!area) return;
    const left = Math.max(0, Math.ceil(Math.min(a.x, b.x, c.x)));
    const right = Math.min(this.width - 1, Math.max(a.x, b.x, c.x));
    const bottom = Math.min(this.height - 1, Math.max(a.y, b.y, c.y));
    for (let y = Math.max(0, Math.ceil(Math.min(a.y, b.y, c.y))); y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const weightA = ((b.x - x) * (c.y - y) - (c.x - x) * (b.y - y)) / area;
        const weightB = ((c.x - x) * (a.y - y) - (a.x - x) * (c.y - y)) / area;
        const weightC = 1 - weightA - weightB;
        if (Math.min(weightA, weightB, weightC) < -1e-6) continue;
        const pixel = y * this.width + x;
        const depth = weightA * a.depth + weightB * b.depth + weightC * c.depth;
        if (depth <= this.depths[pixel]) continue;
        this.depths[pixel] = depth;
        this.shades[pixel] = shade;
        this.pointIndices[3 * pixel] = a.index;
        this.pointIndices[3 * pixel + 1] = b.index;
        this.pointIndices[3 * pixel + 2] = c.index;
        this.weights[3 * pixel] = weightA;
        this.weights[3 * pixel + 1] = weightB;
        this.weights[3 * pixel + 2] = weightC;
      }
    }
  }

  /** Draws a line of half width `radius` in front of any surface that it lies in. Equal ends give a square. */
  addLine(start, end, radius, shade = 1) {
    const length = Math.hypot(end.x - start.x, end.y - start.y);
    const alongX = length ? (radius * (end.x - start.x)) / length : radius;
    const alongY = length ? (radius * (end.y - start.y)) / length : 0;
    const createCorner = (vertex, along, across) => ({
      x: vertex.x + along * alongX - across * alongY,
      y: vertex.y + along * alongY + across * alongX,
      depth: vertex.depth + 2 * radius,
      index: vertex.index,
    });
    const diagonal = [createCorner(start, -1, -1), createCorner(end, 1, 1)];
    this.addTriangle(...diagonal, createCorner(start, -1, 1), shade);
    this.addTriangle(...diagonal, createCorner(end, 1, -1), shade);
  }

  /** Returns the index of the point with the largest weight in the nearest drawn pixel within `radius`, or null. */
  findPoint(x, y, radius) {
    let nearest = { distance: radius, pixel: null };
    for (let row = Math.max(0, Math.round(y - radius)); row < Math.min(this.height, y + radius); row++) {
      for (let column = Math.max(0, Math.round(x - radius)); column < Math.min(this.width, x + radius); column++) {
        const pixel = row * this.width + column;
        const distance = Math.hypot(column - x, row - y);
        if (this.shades[pixel] && distance < nearest.distance) nearest = { distance, pixel };
      }
    }
    if (nearest.pixel === null) return null;
    const weights = this.weights.subarray(3 * nearest.pixel, 3 * nearest.pixel + 3);
    return this.pointIndices[3 * nearest.pixel + weights.indexOf(Math.max(...weights))];
  }

  /** Colours the pixels by `values` of the points. `palette` holds RGBA bytes from `minimum` to `maximum`. */
  createImage(values, palette, minimum, maximum) {
    const image = new ImageData(this.width, this.height);
    const { pointIndices, weights, shades } = this;
    const lastColour = palette.length / 4 - 1;
    for (let pixel = 0; pixel < shades.length; pixel++) {
      if (!shades[pixel]) continue;
      let value = 0;
      for (let slot = 3 * pixel; slot < 3 * pixel + 3; slot++) value += weights[slot] * values[pointIndices[slot]];
      const fraction = Math.min(Math.max((value - minimum) / (maximum - minimum || 1), 0), 1);
      const colour = 4 * Math.round(fraction * lastColour);
      // A part of the structure that lacks the quantity is a faint grey.
      const isDefined = !Number.isNaN(value);
      for (let channel = 0; channel < 3; channel++) {
        image.data[4 * pixel + channel] = isDefined ? palette[colour + channel] * shades[pixel] : 0;
      }
      image.data[4 * pixel + 3] = isDefined ? 255 : 40;
    }
    return image;
  }
}
