import { type Block, countOf, type Workspace } from "../workspace.js";
import { convolve, inputGradient } from "./convolve.js";
import { slice } from "./copy.js";
import { map } from "./elementwise.js";
import { larger } from "./helpers.js";
import { outputShape, type WindowAxis, windowsOf } from "./windows.js";

const FIND_BEST = `
      let corner = int[positions + window] + channel;
      let best: floats = -Infinity;
      for (let tap = 0; tap < tapCount; tap += 1) {
        let value = floats[x + corner + int[taps + tap]];
        best = ${larger("best", "value")};
      }`;

export const POOL = `
// A task is one window.
function maxPool(begin, end, x, y, positions, taps, tapCount, channels) {
  for (let window = begin; window < end; window += 1) {
    for (let channel = 0; channel < channels; channel += 4) {
      ${FIND_BEST}
      if (channel + 4 <= channels) floats[y + window * channels + channel] = best;
      else store(y + window * channels + channel, best, channels - channel);
    }
  }
}

// The first of a window's largest values takes its gradient. Windows overlap, so a task is a whole image.
function maxPoolGradient(begin, end, x, dy, dx, windows, positions, taps, tapCount, channels) {
  for (let window = begin * windows; window < end * windows; window += 1) {
    for (let channel = 0; channel < channels; channel += 4) {
      ${FIND_BEST}
      let unspent = floats[dy + window * channels + channel];
      for (let tap = 0; tap < tapCount; tap += 1) {
        let at = corner + int[taps + tap];
        let value = floats[x + at];
        let wins = value == best | value != value;
        let share = fromBits(bitsOf(unspent) & wins);
        if (channel + 4 <= channels) floats[dx + at] += share;
        else for (let lane = 0; channel + lane < channels; lane += 1) {
          float[dx + at + lane] += firstLane(share);
          share = rotate(share);
        }
        unspent = wins ? 0.0 : unspent;
      }
    }
  }
}`;

export function maxPool(space: Workspace, x: Block, axes: readonly WindowAxis[]): Block {
  const channels = x.shape[axes.length + 1];
  const y = space.allocate(outputShape(x.shape[0], axes, channels));
  const { padded, positions, taps } = windowsOf(space, x, axes, Number.NEGATIVE_INFINITY);
  const args = [padded.address, y.address, space.table(positions), space.table(taps), countOf(taps), channels];
  space.pool.run("maxPool", countOf(positions), countOf(positions) * countOf(taps) * channels, args);
  return y;
}

export function maxPoolGradient(space: Workspace, x: Block, dy: Block, axes: readonly WindowAxis[]): Block {
  const channels = x.shape[axes.length + 1];
  const { padded, positions, taps } = windowsOf(space, x, axes, Number.NEGATIVE_INFINITY);
  const dx = space.filled(padded.shape, 0);
  const blocks = [padded.address, dy.address, dx.address];
  const args = [...blocks, countOf(positions.slice(1)), space.table(positions), space.table(taps), countOf(taps)];
  space.pool.run("maxPoolGradient", x.shape[0], countOf(positions) * countOf(taps) * channels, [...args, channels]);
  return slice(space, dx, [0, ...axes.map(({ before }) => before), 0], x.shape);
}

/** Padding does not count towards an average. */
export function averagePool(space: Workspace, x: Block, axes: readonly WindowAxis[]): Block {
  const sums = convolve(space, x, boxFilter(space, axes, x.shape[axes.length + 1]), axes);
  return map(space, "divide", [sums, windowSizes(space, axes)]);
}

export function averagePoolGradient(space: Workspace, dy: Block, axes: readonly WindowAxis[]): Block {
  const shares = map(space, "divide", [dy, windowSizes(space, axes)]);
  return inputGradient(space, shares, boxFilter(space, axes, dy.shape[axes.length + 1]), axes);
}

function boxFilter(space: Workspace, axes: readonly WindowAxis[], channels: number): Block {
  return space.filled([...axes.map(({ taps }) => taps), channels], 1);
}

/** How many input values each window covers; 1 for a window that covers none. */
function windowSizes(space: Workspace, axes: readonly WindowAxis[]): Block {
  const ones = space.filled([1, ...axes.map(({ input }) => input), 1], 1);
  return map(space, "clip", [convolve(space, ones, boxFilter(space, axes, 1), axes)], { p: 1, q: Infinity });
}
