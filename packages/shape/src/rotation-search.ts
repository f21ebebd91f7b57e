import { SpatialIndex } from "treadle";
import { boundsOf, type Cloud, cloudOf, type Matrix, mean, multiply, sizeOf } from "./cloud.js";

/** Roll about z, after elevation about x, after azimuth about y; in steps of 30, 15 and 15 degrees. */
function* rotations(): Generator<Matrix> {
  const turn = (steps: number): number[] => [Math.cos((steps * Math.PI) / 12), Math.sin((steps * Math.PI) / 12)];
  // An elevation past 90 degrees repeats one below, with half a turn more of azimuth and roll.
  for (let elevation = -6; elevation <= 6; elevation++) {
    for (let azimuth = 0; azimuth < 24; azimuth++) {
      for (let roll = 0; roll < 24; roll += 2) {
        const [[ca, sa], [ce, se], [cr, sr]] = [turn(azimuth), turn(elevation), turn(roll)];
        const [first, second] = [
          [ca, 0, sa],
          [se * sa, ce, -se * ca],
        ];
        yield [
          ...first.map((value, at) => cr * value - sr * second[at]),
          ...first.map((value, at) => sr * value + cr * second[at]),
          ...[-ce * sa, se, ce * ca],
        ];
      }
    }
  }
}

/** Mean distances to a cloud: exact ones from its index, and quick lower bounds from a grid of exact ones. */
function distancesTo(cloud: Cloud): Record<"exactly" | "atLeast", (queries: Cloud) => number> {
  const index = new SpatialIndex(cloud);
  const side = Math.min(56, Math.ceil(Math.cbrt(cloud.shape[0] * 16)));
  const bounds = [0, 1, 2].map((axis) => boundsOf(cloud, axis));
  const gap = (1.3 * Math.max(1e-7, ...bounds.map(([low, high]) => high - low))) / (side - 1);
  const corner = bounds.map(([low, high]) => (low + high - gap * (side - 1)) / 2);
  const nodes = Float64Array.from({ length: 3 * side ** 3 }, (_, at) => {
    const axis = at % 3;
    return corner[axis] + gap * (Math.floor(at / 3 / side ** (2 - axis)) % side);
  });
  const { distances } = index.nearest(cloudOf(nodes));
  return {
    exactly: (queries) => mean(index.nearest(queries).distances),
    atLeast({ data, shape }): number {
      let sum = 0;
      for (let at = 0; at < data.length; at += 3) {
        let node = 0;
        let square = 0;
        for (let axis = 0; axis < 3; axis++) {
          const place = (data[at + axis] - corner[axis]) / gap;
          const nearest = place <= 0 ? 0 : place >= side - 1 ? side - 1 : (place + 0.5) | 0;
          node = node * side + nearest;
          square += (place - nearest) * (place - nearest);
        }
        // The triangle inequality.
        const bound = distances[node] - gap * Math.sqrt(square);
        if (bound > 0) sum += bound;
      }
      return sum / shape[0];
    },
  };
}

/**
 * `moving`, under that of 24 × 24 × 12 rotations which gives the least chamfer distance to `fixed`; with `rescale`,
 * normalized again after each. A rotation whose lower bound is over the best so far needs no exact distance.
 */
export function alignByRotations(moving: Cloud, fixed: Cloud, rescale: boolean): Cloud {
  const [toFixed, toMoving] = [distancesTo(fixed), distancesTo(moving)];
  const [forth, back] = [moving.data.slice(), fixed.data.slice()];
  const candidates = [...rotations()].map((rotation) => {
    const size = rescale ? sizeOf(multiply(moving, rotation, forth)) : 1;
    const matrix = rotation.map((value) => value / size);
    const inverse = rotation.map((_, at) => rotation[3 * (at % 3) + Math.floor(at / 3)] * size);
    // Taking `fixed` back, in place of indexing each turned cloud, leaves two indexes to build in all.
    const cost = (how: "exactly" | "atLeast"): number =>
      toFixed[how](multiply(moving, matrix, forth)) + toMoving[how](multiply(fixed, inverse, back)) / size;
    return { matrix, cost, bound: cost("atLeast") };
  });
  let best = { matrix: candidates[0].matrix, cost: Number.POSITIVE_INFINITY };
  for (const { matrix, cost, bound } of candidates.sort((a, b) => a.bound - b.bound)) {
    if (bound >= best.cost) break;
    const exact = cost("exactly");
    if (exact < best.cost) best = { matrix, cost: exact };
  }
  return multiply(moving, best.matrix);
}
