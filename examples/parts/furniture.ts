// Furniture of random proportions, in metres with y up. Each piece is one colour, so colour does not give its parts away.
import { type Rng, randomBetween } from "treadle/data";
import type { MeshPart } from "treadle/segmentation";

type Triple = [number, number, number];

/** A grid of triangles over a function of (u, v) in the unit square. */
function patch(
  across: number,
  along: number,
  at: (u: number, v: number) => number[],
): { vertices: number[]; faces: number[] } {
  const [vertices, faces]: number[][] = [[], []];
  for (let row = 0; row <= along; row++) {
    for (let column = 0; column <= across; column++) {
      const corner = vertices.length / 3;
      vertices.push(...at(column / across, row / along));
      const above = corner + across + 1;
      if (row < along && column < across) faces.push(corner, corner + 1, above + 1, corner, above + 1, above);
    }
  }
  return { vertices, faces };
}

function solid(name: string, patches: ReturnType<typeof patch>[]): MeshPart {
  const [vertices, faces]: number[][] = [[], []];
  for (const each of patches) {
    faces.push(...each.faces.map((vertex) => vertex + vertices.length / 3));
    vertices.push(...each.vertices);
  }
  return { name, vertices, faces };
}

/** A box that stands on the point `base`, cut into faces of about 8 cm. */
export function box(name: string, base: Triple, size: Triple): MeshPart {
  const centre = [base[0], base[1] + size[1] / 2, base[2]];
  const sides = [0, 1, 2].flatMap((axis) =>
    [1, -1].map((side) => {
      const [a, b] = [(axis + 1) % 3, (axis + 2) % 3];
      return patch(Math.ceil(size[a] / 0.08), Math.ceil(size[b] / 0.08), (u, v) => {
        const point = [...centre];
        point[axis] += (side * size[axis]) / 2;
        point[a] += side * (u - 0.5) * size[a];
        point[b] += (v - 0.5) * size[b];
        return point;
      });
    }),
  );
  return solid(name, sides);
}

/** A cylinder, or with two radii a cone, that stands on the point `base`. */
function cylinder(name: string, base: Triple, height: number, radius: number, topRadius = radius): MeshPart {
  const outline = [
    [0, 0],
    [radius, 0],
    [topRadius, height],
    [0, height],
  ];
  const bands = outline.slice(1).map(([r1, y1], band) => {
    const [r0, y0] = outline[band];
    return patch(12, Math.ceil(Math.hypot(r1 - r0, y1 - y0) / 0.08), (u, v) => {
      const [r, angle] = [r0 + v * (r1 - r0), -2 * Math.PI * u];
      return [base[0] + r * Math.cos(angle), base[1] + y0 + v * (y1 - y0), base[2] + r * Math.sin(angle)];
    });
  });
  return solid(name, bands);
}

function legs(width: number, depth: number, height: number, radius: number): MeshPart {
  const places = [-1, 1].flatMap((x) =>
    [-1, 1].map((z): Triple => [x * (width / 2 - radius), 0, z * (depth / 2 - radius)]),
  );
  return { name: "legs", children: places.map((place) => cylinder("leg", place, height, radius)) };
}

export function chair(rng: Rng): MeshPart {
  const [width, height, tall] = [
    randomBetween(rng, 0.42, 0.55),
    randomBetween(rng, 0.38, 0.46),
    randomBetween(rng, 0.4, 0.55),
  ];
  const [top, rear] = [height + 0.05, 0.025 - width / 2];
  const posts = [-1, 1].map((side) => box("post", [side * rear, top, rear], [0.05, tall, 0.05]));
  const slats = [0.3, 0.75].map((share) =>
    box("slat", [0, top + share * tall, rear], [width - 0.1, 0.25 * tall, 0.04]),
  );
  const seat = box("seat", [0, height, 0], [width, 0.05, width]);
  return {
    name: "chair",
    children: [seat, legs(width, width, height, 0.03), { name: "back", children: [...posts, ...slats] }],
  };
}

export function table(rng: Rng): MeshPart {
  const [width, depth, height] = [
    randomBetween(rng, 0.8, 1.1),
    randomBetween(rng, 0.55, 0.75),
    randomBetween(rng, 0.62, 0.75),
  ];
  const rails = [-1, 1].map((side) => box("rail", [side * (width / 2 - 0.04), 0.2, 0], [0.05, 0.07, depth - 0.16]));
  const frame = { name: "frame", children: [legs(width, depth, height, 0.04), ...rails] };
  return { name: "table", children: [box("top", [0, height, 0], [width + 0.1, 0.05, depth + 0.1]), frame] };
}

export function lamp(rng: Rng): MeshPart {
  const [radius, height] = [randomBetween(rng, 0.16, 0.24), randomBetween(rng, 0.7, 1.1)];
  const stand = [cylinder("foot", [0, 0, 0], 0.06, radius), cylinder("pole", [0, 0.06, 0], height, 0.03)];
  const head = [
    cylinder("shade", [0, 0.06 + height, 0], 0.28, 1.1 * radius, 0.6 * radius),
    cylinder("knob", [0, 0.34 + height, 0], 0.1, 0.05),
  ];
  return {
    name: "lamp",
    children: [
      { name: "stand", children: stand },
      { name: "head", children: head },
    ],
  };
}

export function cabinet(rng: Rng): MeshPart {
  const [width, height] = [randomBetween(rng, 0.55, 0.8), randomBetween(rng, 0.5, 0.8)];
  const drawers = [0.06, 0.53].map((share) =>
    box("drawer", [0, 0.15 + share * height, 0.22], [width - 0.1, 0.41 * height, 0.04]),
  );
  const body = {
    name: "body",
    children: [box("case", [0, 0.15, 0], [width, height, 0.4]), { name: "drawers", children: drawers }],
  };
  return { name: "cabinet", children: [body, legs(width, 0.4, 0.15, 0.05)] };
}
