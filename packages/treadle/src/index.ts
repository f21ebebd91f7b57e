export * from "@treadle/core";
export * from "@treadle/data";
export * from "@treadle/distributed";
export * from "@treadle/engine";
export * from "@treadle/nn";
export * from "@treadle/train";
