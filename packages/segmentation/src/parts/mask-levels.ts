import type { SpatialIndex } from "treadle/data";
import { backProject } from "../rendering/camera.js";
import type { View } from "./views.js";

/** A view's valid pixels, and its masks from small to large as lists of them. */
export interface MappedView {
  /** The point that each valid pixel shows. */
  mapping: Int32Array;
  /** `spread` is the length of the vector of standard deviations of the mask's pixels, in the renderer's frame. */
  masks: { members: Int32Array; spread: number }[];
}

/** A view ready to draw from. Valid pixel i has the levels from `starts[i]` up to `starts[i + 1]`, small masks first. */
export interface MaskLevels {
  mapping: Int32Array;
  starts: Int32Array;
  maskIds: Int32Array;
  /** The chance of picking this level or a lower one. */
  cdf: Float32Array;
  /** The 3D scale of each mask. */
  scales: number[];
}

const BACKGROUND = 65500;

/** Ties a view's pixels to the nearest points within `maxDistance`, and measures its masks in 3D. */
export function mapView({ camera, depth, masks }: View, points: SpatialIndex, maxDistance: number): MappedView {
  const inFront = (pixel: number): boolean => depth[pixel] > 0 && depth[pixel] < BACKGROUND;
  const front: number[] = [];
  for (let pixel = 0; pixel < depth.length; pixel++) if (inFront(pixel)) front.push(pixel);
  const positions = backProject(front, depth, camera);
  const { indices } = points.nearest({ data: positions, shape: [front.length, 3] }, { maxDistance });
  const valid = Int32Array.from(front.keys()).filter((at) => indices[at] >= 0);
  const validAt = new Int32Array(depth.length).fill(-1);
  for (const [order, at] of valid.entries()) validAt[front[at]] = order;

  const kept: (MappedView["masks"][number] & { area: number })[] = [];
  for (const mask of masks) {
    let [area, behind, first, last] = [0, 0, mask.length, 0];
    for (let pixel = mask.indexOf(1); pixel >= 0; pixel = mask.indexOf(1, pixel + 1)) {
      first = Math.min(first, pixel);
      last = pixel;
      area++;
      if (!inFront(pixel)) behind++;
    }
    if (behind === area || behind > 0.1 * (depth.length - front.length)) continue;
    const members: number[] = [];
    for (let pixel = Math.max(0, first - 1); pixel <= Math.min(mask.length - 1, last + 1); pixel++) {
      if (validAt[pixel] >= 0 && inSmoothed(mask, pixel, camera.width)) members.push(validAt[pixel]);
    }
    if (members.length < 2) continue;
    let variance = 0;
    for (let axis = 0; axis < 3; axis++) {
      const mean = members.reduce((sum, member) => sum + positions[3 * valid[member] + axis], 0) / members.length;
      variance += members.reduce((sum, member) => sum + (positions[3 * valid[member] + axis] - mean) ** 2, 0);
    }
    kept.push({ members: Int32Array.from(members), spread: Math.sqrt(variance / (members.length - 1)), area });
  }
  return { mapping: valid.map((at) => indices[at]), masks: kept.sort((a, b) => a.area - b.area) };
}

/** Whether at least 5 of the 3 by 3 pixels around this one are in the mask. */
function inSmoothed(mask: Uint8Array, pixel: number, width: number): boolean {
  const column = pixel % width;
  let count = 0;
  for (let at = pixel - width; at <= pixel + width; at += width) {
    if (at < 0 || at >= mask.length) continue;
    count += mask[at] + (column > 0 ? mask[at - 1] : 0) + (column < width - 1 ? mask[at + 1] : 0);
  }
  return count >= 5;
}

/** Keeps the masks below `maxScale`, and gives each pixel odds over its masks that favour the small ones. */
export function maskLevels({ mapping, masks }: MappedView, extentScale: number, maxScale: number): MaskLevels {
  const kept = masks.filter(({ spread }) => extentScale * spread < maxScale);
  const starts = new Int32Array(mapping.length + 1);
  for (const { members } of kept) for (const pixel of members) starts[pixel + 1]++;
  for (let pixel = 0; pixel < mapping.length; pixel++) starts[pixel + 1] += starts[pixel];
  const total = starts[mapping.length];
  const [maskIds, cdf, next] = [new Int32Array(total), new Float32Array(total), starts.slice()];
  for (const [id, { members }] of kept.entries()) for (const pixel of members) maskIds[next[pixel]++] = id;
  const logShares = kept.map(({ members }) => Math.log(members.length / total));
  for (let pixel = 0; pixel < mapping.length; pixel++) {
    let [sum, running] = [1e-6, 0];
    for (let at = starts[pixel]; at < starts[pixel + 1]; at++) sum += logShares[maskIds[at]];
    for (let at = starts[pixel]; at < starts[pixel + 1]; at++) {
      running += logShares[maskIds[at]] / sum;
      cdf[at] = running;
    }
  }
  return { mapping, starts, maskIds, cdf, scales: kept.map(({ spread }) => extentScale * spread) };
}

/** The mask that `u` picks for a pixel (-1 for none), and the scale `v` of the way from the level below up to it. */
export function pickLevel(view: MaskLevels, pixel: number, u: number, v: number): { maskId: number; scale: number } {
  const { starts, maskIds, cdf, scales } = view;
  if (starts[pixel] === starts[pixel + 1]) return { maskId: -1, scale: 0 };
  let at = starts[pixel];
  while (at < starts[pixel + 1] - 1 && cdf[at] < u) at++;
  const low = at > starts[pixel] ? scales[maskIds[at - 1]] : 0;
  return { maskId: maskIds[at], scale: low + v * (scales[maskIds[at]] - low) };
}
