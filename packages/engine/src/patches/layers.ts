import type { Tensor } from "@tensorflow/tfjs-core";
import type { layers } from "@tensorflow/tfjs-layers";
import { onHost } from "../random/draws.js";
import { nextKeyOf } from "../random/seed.js";
import { core } from "./core.js";
import { dropoutBy } from "./random-ops.js";

/** What a layer's `call` gets besides its inputs. */
export interface CallOptions {
  training?: boolean;
}

/** Replaces the `call` of a stock layer that takes one tensor. Where `call` gives nothing, the stock one runs. */
export function replaceCall<Layer>(
  className: string,
  call: (layer: Layer, x: Tensor, options: CallOptions) => Tensor | undefined,
): void {
  const [{ prototype }] = core.serialization.SerializationMap.getMap().classNameMap[className];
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

/** Seeds the stock layers' randomness. */
export function installLayers(base: typeof layers.Layer): void {
  replaceCall<Dropout>("Dropout", (layer, x, { training }) =>
    training && layer.seed != null && layer.rate > 0 && layer.rate < 1
      ? dropoutBy(x, layer.rate, layer.getNoiseShape(x), nextKeyOf(layer, layer.seed))
      : undefined,
  );
  const prototype = base.prototype as unknown as { addWeight(...args: unknown[]): unknown };
  const { addWeight } = prototype;
  prototype.addWeight = function (...args) {
    return onHost(() => addWeight.apply(this, args));
  };
}
