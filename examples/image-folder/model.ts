// What training and prediction must agree on: how an image is read, and the model that it goes through.
import { BatchNorm, Conv2d, Linear, Module, Sequential, tf } from "treadle";

export const INPUT = { size: 32, channels: 3 } as const;

function block(inputs: number, outputs: number): Sequential {
  const convolution = new Conv2d(inputs, outputs, 3, { stride: 2, padding: 1, bias: false });
  return new Sequential(convolution, new BatchNorm(outputs), tf.relu);
}

export class Net extends Module {
  features = new Sequential(block(INPUT.channels, 16), block(16, 32), block(32, 64));
  head: Linear;

  constructor(classes: number) {
    super();
    this.head = new Linear(64 * (INPUT.size / 8) ** 2, classes);
  }

  override forward(images: tf.Tensor): tf.Tensor {
    return this.head.forward(this.features.forward(images).reshape([images.shape[0], -1]));
  }
}
