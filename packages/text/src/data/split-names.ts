/** A part of a data set. */
export type Split = "train" | "val" | "test";

const SPLIT_NAMES: [Split, RegExp][] = [
  ["train", /(^|[^a-z])train(ing)?(set|data|labels)?([^a-z]|$)/i],
  ["val", /(^|[^a-z])(val|valid|validation|dev|eval)(set|data|labels)?([^a-z]|$)/i],
  ["test", /(^|[^a-z])test(ing)?(set|data|labels)?([^a-z]|$)/i],
];

/** The split that the name of a file or a folder, or a cell, stands for. */
export function splitNamed(name: string): Split | undefined {
  const words = name.replace(/([a-z])([A-Z])/g, "$1 $2");
  return SPLIT_NAMES.find(([, pattern]) => pattern.test(words))?.[0];
}
