import { type Image, imageGrid, overlayHeatMap, resizeImage, stretchImage } from "treadle/media";

/** Options of {@link attentionSheet}. */
export interface AttentionSheetOptions {
  /** How many maps are summed in the first row: the characters that were read. */
  characters: number;
  /** Enlarges the tiles. Default 1. */
  scale?: number;
}

/**
 * Two columns: first the image and its blend with the characters' summed attention, then for each position its map in
 * grey and its blend with the image. Each tile is stretched to its own range.
 */
export function attentionSheet(image: Image, maps: readonly Image[], options: AttentionSheetOptions): Image {
  const { characters, scale = 1 } = options;
  const size = { height: image.shape[0] * scale, width: image.shape[1] * scale };
  const base = resizeImage(image, size);
  const read = maps.slice(0, characters);
  const sum = maps[0].data.map((_, at) => read.reduce((total, { data }) => total + data[at], 0));
  const tiles = [
    base,
    overlayHeatMap(base, { data: sum, shape: maps[0].shape }),
    ...maps.flatMap((map) => [resizeImage(map, { ...size, method: "nearest" }), overlayHeatMap(base, map)]),
  ];
  return imageGrid(
    tiles.map((tile) => stretchImage(tile)),
    { columns: 2, gap: 2, margin: 2 },
  );
}

/** One sample's maps, from attention of the shape `[batch, positions, height, width]`. */
export function attentionMaps(values: Float32Array, shape: readonly number[], sample: number): Image[] {
  const [, positions, height, width] = shape;
  return Array.from({ length: positions }, (_, position) => {
    const start = (sample * positions + position) * height * width;
    return { data: values.slice(start, start + height * width), shape: [height, width, 1] };
  });
}
