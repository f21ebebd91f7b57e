import { ConfigError, z } from "treadle";
import { createImage, type Image } from "treadle/media";

/** The simulated sensor's black level. */
export const BLACK = 2048;
/** Its white level. */
export const WHITE = 16383;
const WHITE_BALANCE = [1, 1024 / 2020, 1458 / 2020];
export const GAMMA = 2.2;

/** An RGGB Bayer mosaic in sensor units, with black at 2,048 and white at 16,383. Its sides are even. */
export interface RawImage {
  /** One channel. */
  mosaic: Image;
}

/** A camera's image processing, apart from white balance and gamma. Neither method may change its argument. */
export interface Isp {
  /** From the sensor's colours, white-balanced and gamma-encoded, to the finished photograph. */
  forward(image: Image): Image;
  inverse(image: Image): Image;
}

/** The built-in ISP: a photograph is the sensor's image after white balance and gamma, and nothing more. */
export const identityIsp: Isp = { forward: (image) => image, inverse: (image) => image };

export const ispSchema = z.custom<Isp>(
  (isp) => typeof (isp as Isp)?.forward === "function" && typeof (isp as Isp).inverse === "function",
  "expected { forward(image), inverse(image) }",
);

/** The height and width of an image, after checking its shape. */
export function checkImage(where: string, image: Image, channels: number, even = false): [number, number] {
  const [height, width, given] = image?.shape ?? [];
  if (given !== channels || !(height * width > 0) || image.data?.length !== height * width * channels) {
    throw new ConfigError(
      `${where}: expected an image, { data, shape: [height, width, ${channels}] }; ` +
        `got ${image?.shape ? `the shape [${image.shape}] and ${image.data?.length} values` : String(image)}.`,
    );
  }
  if (even && (height % 2 || width % 2)) {
    throw new ConfigError(
      `${where}: a Bayer mosaic needs even sides; got ${width} by ${height}. Crop or resize the image.`,
    );
  }
  return [height, width];
}

const clip = (value: number, high = 1): number => (value > 0 ? Math.min(value, high) : 0);
const level = (value: number): number => clip(value - BLACK, WHITE - BLACK) / WHITE;

/** What the sensor would have recorded, without noise, for a photograph with even sides. */
export function rgbToRaw(photograph: Image, isp: Isp = identityIsp): RawImage {
  const [height, width] = checkImage("rgbToRaw", photograph, 3, true);
  const { data } = throughIsp(isp, "inverse", photograph);
  const mosaic = createImage({ width, height, channels: 1 });
  for (let row = 0, at = 0; row < height; row++) {
    for (let column = 0; column < width; column++, at++) {
      const channel = (row & 1) + (column & 1);
      // V8 takes several times as long for a power.
      const linear = Math.exp(GAMMA * Math.log(clip(data[3 * at + channel])));
      mosaic.data[at] = (WHITE * linear) / WHITE_BALANCE[channel] + BLACK;
    }
  }
  return { mosaic };
}

/** The four sites of each cell as channels at half size, from 0 at black: R, the upper G, B, the lower G. */
export function packRaw({ mosaic }: RawImage): Image {
  const [height, width] = checkImage("packRaw", mosaic, 1, true);
  const packed = createImage({ width: width / 2, height: height / 2, channels: 4 });
  const sites = [0, 1, width + 1, width];
  for (let row = 0, out = 0; row < height; row += 2) {
    for (let at = row * width; at < (row + 1) * width; at += 2) {
      for (const site of sites) packed.data[out++] = level(mosaic.data[at + site]);
    }
  }
  return packed;
}

/** Bilinear demosaicing with mirrored borders: linear RGB from 0 at black, with no white balance. */
export function demosaic({ mosaic }: RawImage): Image {
  const [height, width] = checkImage("demosaic", mosaic, 1, true);
  const result = createImage({ width, height });
  const [from, to] = [mosaic.data, result.data];
  for (let row = 0, at = 0; row < height; row++) {
    const up = row === 0 ? width : -width;
    const down = row === height - 1 ? -width : width;
    // The channel, R or B, that this row has beside G.
    const own = 2 * (row & 1);
    for (let column = 0; column < width; column++, at++) {
      const left = at + (column === 0 ? 1 : -1);
      const right = at + (column === width - 1 ? -1 : 1);
      const across = (from[left] + from[right]) / 2;
      const along = (from[at + up] + from[at + down]) / 2;
      const isGreen = (row + column) & 1;
      const diagonal = (from[left + up] + from[right + up] + from[left + down] + from[right + down]) / 4;
      to[3 * at + own] = level(isGreen ? across : from[at]);
      to[3 * at + 1] = level(isGreen ? from[at] : (across + along) / 2);
      to[3 * at + 2 - own] = level(isGreen ? along : diagonal);
    }
  }
  return result;
}

/** Develops a photograph: demosaicing, white balance, gamma and the ISP. */
export function rawToRgb(raw: RawImage, isp: Isp = identityIsp): Image {
  const image = demosaic(raw);
  const { data } = image;
  for (let at = 0; at < data.length; at++) data[at] = (WHITE_BALANCE[at % 3] * data[at]) ** (1 / GAMMA);
  return { data: throughIsp(isp, "forward", image).data.map((value) => clip(value)), shape: image.shape };
}

function throughIsp(isp: Isp, direction: keyof Isp, image: Image): Image {
  const result = isp[direction](image);
  if (String(result?.shape) === String(image.shape) && result.data?.length === image.data.length) return result;
  throw new ConfigError(
    `isp.${direction}: expected it to return an image of the shape [${image.shape}] at once; got [${result?.shape}].`,
  );
}
