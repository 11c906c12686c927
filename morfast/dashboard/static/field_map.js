// The structure on a canvas: an orthographic camera, its pointer controls, and the markers.
"use strict";

const MAX_ZOOM = 200;
const MAP_MARGIN_PIXELS = 22;
const AXES_HEIGHT_PIXELS = 40;
const MAX_MARKER_DEPTH_PIXELS = 8;
const PICK_RADIUS_PIXELS = 14;
const DEGREES_PER_PIXEL = 0.5;
const MAX_SLENDERNESS = 8; // A more slender structure is widened to this ratio.
const MAX_POINT_RADIUS_PIXELS = 5;

class FieldMap {
  /** `onPick` gets the index of a clicked point, and `onMove` is called when the camera has come to rest. */
  constructor(canvas, geometry, { onPick, onMove, describePoint }) {
    Object.assign(this, { canvas, geometry, onPick, onMove, describePoint });
    const ranges = geometry.coordinates.map((values) => [
      values.reduce((a, b) => Math.min(a, b)),
      values.reduce((a, b) => Math.max(a, b)),
    ]);
    this.centre = ranges.map(([low, high]) => (low + high) / 2);
    const extents = ranges.map(([low, high]) => high - low);
    const [smallest, middle, largest] = extents.toSorted((a, b) => a - b);
    this.isPlanar = smallest <= 1e-6 * largest;
    this.widening = Math.max(1, Math.floor(largest / middle / MAX_SLENDERNESS));
    this.stretches = extents.map((extent) => (extent === largest ? 1 : this.widening));
    this.extents = extents.map((extent, axis) => extent * this.stretches[axis]);
    // A planar structure is seen along its normal, and any other obliquely with z up.
    const [azimuth, elevation] = this.isPlanar ? [[0, 0], [-90, 0], [-90, 90]][extents.indexOf(smallest)] : [-60, 25];
    this.initialCamera = { azimuth, elevation, zoom: 1, panX: 0, panY: 0 };
    this.camera = { ...this.initialCamera };
    this.addPointerListeners();
  }

  /** Returns the unit vectors that point right, up and towards the viewer. */
  computeBasis({ azimuth, elevation }) {
    const [sinA, sinE] = [azimuth, elevation].map((degrees) => Math.sin((degrees * Math.PI) / 180));
    const [cosA, cosE] = [azimuth, elevation].map((degrees) => Math.cos((degrees * Math.PI) / 180));
    return [[-sinA, cosA, 0], [-sinE * cosA, -sinE * sinA, cosE], [cosE * cosA, cosE * sinA, sinE]];
  }

  /** Fits the canvas to its width, and rasterises the mesh for the current camera. */
  updateRaster() {
    const { canvas, camera, geometry } = this;
    const [spanX, spanY] = this.computeBasis(this.initialCamera).map((vector) =>
      vector.reduce((sum, component, axis) => sum + Math.abs(component) * this.extents[axis], 0),
    );
    const width = canvas.clientWidth;
    const margins = 2 * MAP_MARGIN_PIXELS;
    const fitScale = Math.min((width - margins) / spanX, (Math.max(300, 0.58 * innerHeight) - margins) / spanY);
    const height = Math.round(Math.max(fitScale * spanY + margins + AXES_HEIGHT_PIXELS, this.isPlanar ? 140 : 300));
    Object.assign(canvas, { width, height });
    this.basis = this.computeBasis(camera);
    this.scale = fitScale * camera.zoom;

    const [xs, ys, zs] = geometry.coordinates;
    this.vertices = xs.map((x, index) => this.projectPosition([x, ys[index], zs[index]], index));
    const { vertices } = this;
    const { triangles, segments } = geometry;
    this.raster = new MeshRaster(width, height);
    for (let slot = 0; slot < triangles.length; slot += 3) {
      const [a, b, c] = [vertices[triangles[slot]], vertices[triangles[slot + 1]], vertices[triangles[slot + 2]]];
      this.raster.addTriangle(a, b, c, computeShade(a, b, c));
    }
    for (let slot = 0; slot < segments.length; slot += 2) {
      this.raster.addLine(vertices[segments[slot]], vertices[segments[slot + 1]], 2.5, 0.92);
    }
    if (!triangles.length && !segments.length) {
      const radius = Math.min(MAX_POINT_RADIUS_PIXELS, Math.max(1, (150 * camera.zoom) / Math.sqrt(vertices.length)));
      for (const vertex of vertices) this.raster.addLine(vertex, vertex, radius, 0.92);
    }
    this.markers = geometry.markers.map((marker) => ({ ...marker, ...this.projectPosition(marker.position) }));
  }

  projectPosition(position, index) {
    const projected = [0, 0, 0];
    for (let axis = 0; axis < 3; axis++) {
      const offset = (position[axis] - this.centre[axis]) * this.stretches[axis] * this.scale;
      for (let row = 0; row < 3; row++) projected[row] += this.basis[row][axis] * offset;
    }
    const { width, height } = this.canvas;
    const x = width * (0.5 + this.camera.panX) + projected[0];
    const y = height * (0.5 + this.camera.panY) - AXES_HEIGHT_PIXELS / 2 - projected[1];
    return { x, y, depth: projected[2], index };
  }

  /** Draws `colouring`, which holds the arguments of `MeshRaster.createImage`, and marks the selected point. */
  draw(colouring = this.colouring, selectedIndex = this.selectedIndex) {
    Object.assign(this, { colouring, selectedIndex });
    if (!colouring) return;
    if (!this.raster) this.updateRaster();
    const context = this.canvas.getContext("2d");
    context.putImageData(this.raster.createImage(...colouring), 0, 0);
    const strokePath = (pathText, isFilled) => {
      const path = new Path2D(pathText);
      for (const [strokeStyle, lineWidth] of [["white", 3.5], ["#1c2833", 1.5]]) {
        Object.assign(context, { strokeStyle, lineWidth, fillStyle: strokeStyle });
        context.stroke(path);
      }
      if (isFilled) context.fill(path);
    };
    const formatCircle = (r) => `m${-r},0a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`;
    const shapes = { sensor: formatCircle(2), check: "m0,-3l3,5h-6z", hotspot: formatCircle(6) };
    for (const { kind, x, y, depth } of this.markers) {
      // A marker behind a surface is faint.
      const surfaceDepth = this.raster.depths[Math.round(y) * this.raster.width + Math.round(x)];
      context.globalAlpha = surfaceDepth > depth + MAX_MARKER_DEPTH_PIXELS ? 0.35 : 1;
      strokePath(`M${x},${y}${shapes[kind]}`, kind !== "hotspot");
    }
    context.globalAlpha = 1;
    const { x, y } = this.vertices[selectedIndex];
    strokePath(`M${x - 12},${y}h8m8,0h8M${x},${y - 12}v8m0,8v8`);
    this.drawAxes(context);
  }

  drawAxes(context) {
    const [originX, originY] = [34, this.canvas.height - (this.isPlanar ? 8 : 34)];
    Object.assign(context, { strokeStyle: "#55626f", fillStyle: "#55626f", lineWidth: 1, textAlign: "center" });
    [..."xyz"].forEach((name, axis) => {
      const [right, up] = [this.basis[0][axis], this.basis[1][axis]];
      if (Math.hypot(right, up) < 0.1) return;
      context.stroke(new Path2D(`M${originX},${originY}l${20 * right},${-20 * up}`));
      context.fillText(name, originX + 27 * right, originY - 27 * up + 3);
    });
  }

  /** Changes the camera. The mesh is rasterised once for each repaint, however many events arrive. */
  setCamera(changes) {
    Object.assign(this.camera, changes);
    cancelAnimationFrame(this.pendingRepaint);
    this.pendingRepaint = requestAnimationFrame(() => {
      // The canvas has no width while the window is collapsed.
      if (!this.canvas.clientWidth) return;
      this.raster = null;
      this.draw();
    });
  }

  /** Zooms by `factor`, keeping the selected point in place. */
  zoomBy(factor) {
    const { zoom, panX, panY } = this.camera;
    const ratio = Math.min(Math.max(zoom * factor, 0.5), MAX_ZOOM) / zoom;
    const { x, y } = this.vertices[this.selectedIndex];
    const [anchorX, anchorY] = [x / this.canvas.width - 0.5, (y + AXES_HEIGHT_PIXELS / 2) / this.canvas.height - 0.5];
    const pan = { panX: anchorX + (panX - anchorX) * ratio, panY: anchorY + (panY - anchorY) * ratio };
    this.setCamera({ zoom: zoom * ratio, ...pan });
    this.onMove();
  }

  addPointerListeners() {
    const { canvas } = this;
    let drag = null;
    canvas.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, camera: { ...this.camera }, hasMoved: false };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!drag) return this.updateTooltip(event);
      const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
      drag.hasMoved ||= Math.hypot(right, down) > 4;
      if (!drag.hasMoved) return;
      const { azimuth, elevation, panX, panY } = drag.camera;
      if (this.isPlanar || event.shiftKey) {
        this.setCamera({ panX: panX + right / canvas.width, panY: panY + down / canvas.height });
      } else {
        const tilted = Math.min(Math.max(elevation + down * DEGREES_PER_PIXEL, -90), 90);
        this.setCamera({ azimuth: azimuth - right * DEGREES_PER_PIXEL, elevation: tilted });
      }
    });
    canvas.addEventListener("pointerup", (event) => {
      const pointIndex = this.raster?.findPoint(event.offsetX, event.offsetY, PICK_RADIUS_PIXELS) ?? null;
      if (drag?.hasMoved) this.onMove();
      else if (drag && pointIndex !== null) this.onPick(pointIndex);
    });
    canvas.addEventListener("lostpointercapture", () => (drag = null));
  }

  updateTooltip({ offsetX, offsetY }) {
    if (!this.raster) return;
    const pointIndex = this.raster.findPoint(offsetX, offsetY, PICK_RADIUS_PIXELS);
    const names = this.markers.filter(({ x, y }) => Math.hypot(x - offsetX, y - offsetY) < 8).map(({ name }) => name);
    this.canvas.title = [...names, ...(pointIndex === null ? [] : [this.describePoint(pointIndex)])].join("\n");
  }
}

/** Darkens a triangle slightly as it turns from the viewer, so that faces differ and colours stay readable. */
function computeShade(a, b, c) {
  const [ux, uy, uz, vx, vy, vz] = [b.x - a.x, b.y - a.y, b.depth - a.depth, c.x - a.x, c.y - a.y, c.depth - a.depth];
  const normalZ = ux * vy - uy * vx;
  return 0.75 + (0.25 * Math.abs(normalZ)) / Math.hypot(uy * vz - uz * vy, uz * vx - ux * vz, normalZ);
}
