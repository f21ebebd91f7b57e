// A weight that is used many times, as in an unrolled recurrent net, gets a gradient from each use. Computing those
// and adding them up reads and writes the whole weight each time; one product over all uses does so once.
import { add, matMul, reduce, reshape, valuesOf } from "../graph/build.js";
import { type Op, op, sameShape, type Term } from "../graph/term.js";
import type { Readers, Replacement } from "./rewrite.js";

const LEAST_TERMS = 4;
/** With more rows than this, a term's own work outweighs adding it, and copying its inputs would not pay. */
const MOST_ROWS = 512;

function addsEquals(node: Op | undefined): boolean {
  return (
    node?.type === "AddV2" &&
    node.outputs[0].dtype === "float32" &&
    sameShape(node.inputs[0].shape, node.inputs[1].shape)
  );
}

/** The terms of the tree of additions that ends in `root`, in the order they were added. */
function termsOf(root: Term, readers: Readers): Term[] {
  const terms: Term[] = [];
  const stack = root.op.inputs.toReversed();
  for (let term = stack.pop(); term; term = stack.pop()) {
    if (addsEquals(term.op) && readers(term).length === 1) stack.push(...term.op.inputs.toReversed());
    else terms.push(term);
  }
  return terms;
}

/** The op behind a term, if it sums over the few rows of its matrices and nothing else reads it. */
function sumOverRows(term: Term, readers: Readers): Op | undefined {
  const source = term.op.type === "Reshape" ? term.op.inputs[0] : term;
  const { type, inputs, attrs } = source.op;
  if (readers(term).length > 1 || readers(source).length > 1) return undefined;
  const matches =
    type === "MatMul" ? attrs.transpose_a && !attrs.transpose_b : type === "Sum" && `${valuesOf(inputs[1])}` === "0";
  return matches && inputs[0].shape.length === 2 && inputs[0].shape[0] <= MOST_ROWS ? source.op : undefined;
}

/** All the rows of some matrices. Each sample's rows stay together, so that the batch can still be cut. */
function allRows(matrices: readonly Term[]): Term {
  const [{ shape, dtype }] = matrices;
  const packed = op("Pack", [matrices], { shape: [shape[0], matrices.length, shape[1]], dtype }, { axis: 1 });
  return reshape(packed, [shape[0] * matrices.length, shape[1]]);
}

function joined(sums: readonly Op[]): Term {
  const rows = (index: number): Term => allRows(sums.map((sum) => sum.inputs[index]));
  return sums[0].type === "Sum" ? reduce("Sum", rows(0), [0]) : matMul(rows(0), rows(1), true, false);
}

export function joinSums(node: Op, readers: Readers): Replacement {
  if (!addsEquals(node)) return undefined;
  const [root] = node.outputs;
  if (readers(root).length === 1 && addsEquals(readers(root)[0])) return undefined;

  const terms = termsOf(root, readers);
  if (terms.length < LEAST_TERMS) return undefined;
  const groups = new Map<string, Term[]>();
  for (const term of terms) {
    const sum = sumOverRows(term, readers);
    const key = sum ? `${sum.type} ${sum.inputs[0].shape}` : "";
    if (!groups.get(key)?.push(term)) groups.set(key, [term]);
  }
  const parts = [...groups].flatMap(([key, group]) =>
    key && group.length >= LEAST_TERMS
      ? [reshape(joined(group.map((term) => sumOverRows(term, readers) as Op)), root.shape)]
      : group,
  );
  return parts.length === terms.length ? undefined : parts.reduce((sum, part) => add(sum, part));
}
