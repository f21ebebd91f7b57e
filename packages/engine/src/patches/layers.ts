import type { serialization, Tensor, Tensor4D } from "@tensorflow/tfjs-core";
import type { LayerVariable, layers } from "@tensorflow/tfjs-layers";
import { toChannelsFirst, toChannelsLast } from "../gradients/windows.js";
import { onHost } from "../random/draws.js";
import { drawOrthogonal } from "../random/orthogonal.js";
import { nextKeyOf } from "../random/seed.js";
import { core } from "./core.js";
import { dropoutBy } from "./random-ops.js";

/** What a layer's `call` gets besides its inputs. */
export interface CallOptions {
  training?: boolean;
}

function classNamed(className: string): serialization.SerializableConstructor<serialization.Serializable> {
  return core.serialization.SerializationMap.getMap().classNameMap[className][0];
}

/** Replaces the `call` of a stock layer that takes one tensor. Where `call` gives nothing, the stock one runs. */
export function replaceCall<Layer>(
  className: string,
  call: (layer: Layer, x: Tensor, options: CallOptions) => Tensor | undefined,
): void {
  const { prototype } = classNamed(className);
  const stock = prototype.call;
  prototype.call = function (this: Layer, inputs: Tensor | Tensor[], options: CallOptions = {}): Tensor {
    const [x, ...more] = Array.isArray(inputs) ? inputs : [inputs];
    return (
      (more.length === 0 ? core.tidy(() => call(this, x, options)) : undefined) ?? stock.call(this, inputs, options)
    );
  };
}

interface Dropout {
  rate: number;
  seed?: number;
  getNoiseShape(x: Tensor): number[] | undefined;
}

interface Depthwise {
  depthwiseKernel: LayerVariable;
  bias: LayerVariable | null;
  activation: { apply(x: Tensor): Tensor } | null;
  kernelSize: [number, number];
  strides: [number, number];
  dilationRate: [number, number];
  padding: string;
  dataFormat: string;
}

/** The stock layer takes a `dilationRate` and then ignores it. */
function installDepthwise(): void {
  replaceCall<Depthwise>("DepthwiseConv2D", (layer, input) => {
    const first = layer.dataFormat === "channelsFirst";
    const x = (first ? toChannelsLast(input) : input) as Tensor4D;
    const [filter, pad] = [
      layer.depthwiseKernel.read() as Tensor4D,
      layer.padding === "same" ? "same" : "valid",
    ] as const;
    let y: Tensor = core.depthwiseConv2d(x, filter, layer.strides, pad, "NHWC", layer.dilationRate);
    if (layer.bias) y = core.add(y, layer.bias.read());
    if (first) y = toChannelsFirst(y);
    return layer.activation?.apply(y) ?? y;
  });
  const { prototype } = classNamed("DepthwiseConv2D");
  const { computeOutputShape } = prototype;
  prototype.computeOutputShape = function (this: Depthwise, shape: unknown): unknown {
    const spans = this.kernelSize.map((size, axis) => (size - 1) * this.dilationRate[axis] + 1);
    return computeOutputShape.call(Object.create(this, { kernelSize: { value: spans } }), shape);
  };
}

/** Repairs the stock layers that need nothing but tfjs-core's ops. */
export function installLayers(base: typeof layers.Layer): void {
  installDepthwise();
  replaceCall<Dropout>("Dropout", (layer, x, { training }) =>
    training && layer.seed != null && layer.rate > 0 && layer.rate < 1
      ? dropoutBy(x, layer.rate, layer.getNoiseShape(x), nextKeyOf(layer, layer.seed))
      : undefined,
  );
  replaceCall<{ randomGenerator: { seed?: number; next(): number } }>("RandomWidth", ({ randomGenerator }) => {
    const { seed } = randomGenerator;
    if (seed != null) randomGenerator.next = () => nextKeyOf(randomGenerator, seed)[0];
    return undefined;
  });
  classNamed("Orthogonal").prototype.apply = function (this: { gain: number; seed?: number }, shape: number[]) {
    return drawOrthogonal(shape, this.gain, this.seed);
  };
  const prototype = base.prototype as unknown as { addWeight(...args: unknown[]): unknown };
  const { addWeight } = prototype;
  prototype.addWeight = function (...args) {
    return onHost(() => addWeight.apply(this, args));
  };
}
