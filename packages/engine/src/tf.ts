// The patches come first: an ES module sees a CommonJS package's exports as they were when it first imported them.
import "./patches/install.js";

export * from "@tensorflow/tfjs-core";
export * from "@tensorflow/tfjs-layers";
