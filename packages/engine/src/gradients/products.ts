import type { BatchMatMulAttrs, Tensor } from "@tensorflow/tfjs-core";
import { core, type Inputs } from "../patches/core.js";
import { float, product, reshape, run, sum, unbroadcast } from "./basics.js";
import type { Rules } from "./rule.js";

function matMul(a: Tensor, b: Tensor, transposeA: boolean, transposeB: boolean): Tensor {
  return run("BatchMatMul", { a: float(a), b: float(b) }, { transposeA, transposeB });
}

const asRows = (x: Tensor): Tensor => reshape(x, [product(x.shape.slice(0, -1)), x.shape[x.rank - 1]]);

/** A tensor, and a number for each axis that says which letter of the equation it has. */
interface Term {
  x: Tensor;
  letters: number[];
}

/** Sums over the letters that are not in `kept`. */
function keepOnly({ x, letters }: Term, kept: number[]): Term {
  const axes = [...letters.keys()].filter((axis) => !kept.includes(letters[axis]));
  return { x: axes.length > 0 ? sum(x, axes) : x, letters: letters.filter((letter) => kept.includes(letter)) };
}

function arranged({ x, letters }: Term, order: number[]): Tensor {
  const perm = order.map((letter) => letters.indexOf(letter));
  return perm.every((axis, i) => axis === i) ? x : core.transpose(x, perm);
}

/** One batched matrix product over the letters that both terms have and `output` lacks. */
function contract(left: Term, right: Term, output: number[]): Term {
  const a = keepOnly(left, [...output, ...right.letters]);
  const b = keepOnly(right, [...output, ...left.letters]);
  const shared = a.letters.filter((letter) => b.letters.includes(letter));
  const batch = shared.filter((letter) => output.includes(letter));
  const inner = shared.filter((letter) => !output.includes(letter));
  const [rows, columns] = [a, b].map(({ letters }) => letters.filter((letter) => !shared.includes(letter)));
  const sizeOf = (letter: number): number =>
    a.x.shape[a.letters.indexOf(letter)] ?? b.x.shape[b.letters.indexOf(letter)];
  const grouped = (term: Term, groups: number[][]): Tensor =>
    reshape(
      arranged(term, groups.flat()),
      groups.map((group) => product(group.map(sizeOf))),
    );
  const letters = [...batch, ...rows, ...columns];
  const y = matMul(grouped(a, [batch, rows, inner]), grouped(b, [batch, inner, columns]), false, false);
  return { x: reshape(y, letters.map(sizeOf)), letters };
}

function einsum(inputs: Inputs, { equation }: { equation: string }): Tensor {
  const tensors = Object.values(inputs);
  const { allDims, summedDims, idDims } = core.backend_util.decodeEinsumEquation(equation, tensors.length);
  core.backend_util.checkEinsumDimSizes(allDims.length, idDims, tensors);
  const output = [...allDims.keys()].filter((letter) => !summedDims.includes(letter));
  const [first, second] = tensors.map((x, i) => ({ x, letters: idDims[i] }));
  return core.clone(arranged(second ? contract(first, second, output) : keepOnly(first, output), output));
}

/** Matrix products. */
export const PRODUCTS: Rules = {
  BatchMatMul: {
    saves: ["a", "b"],
    backward: (dy, { a, b }, { transposeA, transposeB }: BatchMatMulAttrs) => ({
      a: () => unbroadcast(transposeA ? matMul(b, dy, transposeB, true) : matMul(dy, b, false, !transposeB), a.shape),
      b() {
        // One weight matrix for a batch of inputs: a single product over all rows, with no copy per sample.
        const [x, g] = b.rank === 2 && !transposeA ? [asRows(a), asRows(dy)] : [a, dy];
        return unbroadcast(transposeB ? matMul(g, x, true, transposeA) : matMul(x, g, !transposeA, false), b.shape);
      },
    }),
  },
  Einsum: {
    when: (inputs, _attrs, recorded) => recorded || Object.values(inputs).every(({ dtype }) => dtype === "float32"),
    lower: einsum,
  },
};
