import { type Block, type Loop, sizeOf, stridesOf, type Workspace } from "../workspace.js";
import { pad } from "./copy.js";
import { multiply, multiplyChannelwise, type Product } from "./product.js";
import { outputShape, type WindowAxis, windowsOf } from "./windows.js";

// Blocks are channels-last, with any number of spatial axes. A filter is [...taps, inputs, outputs], or
// [...taps, channels] for a depthwise convolution.

function isDepthwise(filterShape: readonly number[], axes: readonly WindowAxis[]): boolean {
  return filterShape.length === axes.length + 1;
}

/** The loops over the rows of a block, which are its last axis. */
function rowsOf({ shape }: Block): Loop[] {
  return [[sizeOf(shape.slice(0, -1)), shape[shape.length - 1]]];
}

function channelsOf({ shape }: Block): Loop {
  return [shape[shape.length - 1], 1];
}

export function convolve(space: Workspace, x: Block, filter: Block, axes: readonly WindowAxis[]): Block {
  const depthwise = isDepthwise(filter.shape, axes);
  const y = space.allocate(outputShape(x.shape[0], axes, channelsOf(filter)[0]));
  const { padded, positions, taps } = windowsOf(space, x, axes);
  (depthwise ? multiplyChannelwise : multiply)(space, {
    a: { address: padded.address, rows: positions, depth: depthwise ? taps : [...taps, channelsOf(x)] },
    b: { address: filter.address, depth: rowsOf(filter), columns: channelsOf(filter) },
    c: { address: y.address, rows: rowsOf(y) },
  });
  return y;
}

export function filterGradient(
  space: Workspace,
  { x, dy, filterShape }: { x: Block; dy: Block; filterShape: number[] },
  axes: readonly WindowAxis[],
): Block {
  const depthwise = isDepthwise(filterShape, axes);
  const gradient = space.allocate(filterShape);
  const { padded, positions, taps } = windowsOf(space, x, axes);
  (depthwise ? multiplyChannelwise : multiply)(space, {
    a: { address: padded.address, rows: depthwise ? taps : [...taps, channelsOf(x)], depth: positions },
    b: { address: dy.address, depth: rowsOf(dy), columns: channelsOf(dy) },
    c: { address: gradient.address, rows: rowsOf(gradient) },
  });
  return gradient;
}

/**
 * Also the transposed convolution. Input positions with the same remainder by the stride (a phase) are reached by the
 * same taps, so each phase is a plain convolution of `dy`, and no zeros are inserted or multiplied.
 */
export function inputGradient(space: Workspace, dy: Block, filter: Block, axes: readonly WindowAxis[]): Block {
  const depthwise = isDepthwise(filter.shape, axes);
  const channels = filter.shape[axes.length];
  const dx = space.allocate([dy.shape[0], ...axes.map(({ input }) => input), channels]);
  const paddings = axes.map(({ input, output, taps, stride, dilation, before }) => [
    Math.max(0, Math.ceil(((taps - 1) * dilation - before) / stride)),
    Math.max(0, Math.floor((input - 1 + before) / stride) - output + 1),
  ]);
  const padded = pad(space, dy, [[0, 0], ...paddings, [0, 0]]);
  const [dyImage, ...dyStrides] = stridesOf(padded.shape);
  const [dxImage, ...dxStrides] = stridesOf(dx.shape);
  const filterStrides = stridesOf(filter.shape);
  const outputs = depthwise ? [] : [channelsOf(dy)];

  const visit = (axis: number, { a, b, c }: Product): void => {
    if (axis === axes.length) {
      const whole = { a: { ...a, depth: [...a.depth, ...outputs] }, b: { ...b, depth: [...b.depth, ...outputs] }, c };
      (depthwise ? multiplyChannelwise : multiply)(space, whole);
      return;
    }
    const { input, taps, stride, dilation, before } = axes[axis];
    for (let phase = 0; phase < Math.min(stride, input); phase++) {
      const shift = (tap: number): number => (phase + before - tap * dilation) / stride;
      const reaching = Array.from({ length: taps }, (_, tap) => tap).filter((tap) => Number.isInteger(shift(tap)));
      const [first = 0, second = first] = reaching;
      const count = Math.ceil((input - phase) / stride);
      visit(axis + 1, {
        a: {
          address: a.address + (paddings[axis][0] + Math.trunc(shift(first))) * dyStrides[axis],
          rows: [...a.rows, [count, dyStrides[axis]]],
          depth: [...a.depth, [reaching.length, (shift(second) - shift(first)) * dyStrides[axis]]],
        },
        b: {
          address: b.address + first * filterStrides[axis],
          depth: [...b.depth, [reaching.length, (second - first) * filterStrides[axis]]],
          columns: b.columns,
        },
        c: { address: c.address + phase * dxStrides[axis], rows: [...c.rows, [count, stride * dxStrides[axis]]] },
      });
    }
  };
  visit(0, {
    a: { address: padded.address, rows: [[dy.shape[0], dyImage]], depth: [] },
    b: { address: filter.address, depth: [], columns: [channels, filterStrides[axes.length]] },
    c: { address: dx.address, rows: [[dy.shape[0], dxImage]] },
  });
  return dx;
}
