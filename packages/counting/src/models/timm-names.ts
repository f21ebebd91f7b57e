const PARTS: Readonly<Record<string, string>> = {
  "attn.qkv.weight": "self_attn.in_proj_weight",
  "attn.qkv.bias": "self_attn.in_proj_bias",
  "attn.proj.": "self_attn.out_proj.",
  "mlp.fc": "linear",
};

const PLACES: Readonly<Record<string, string>> = {
  "patch_embed.proj.": "encoder.patches.",
  "blocks.": "encoder.blocks.",
  "norm.": "encoder.norm.",
  "decoder_embed.": "decoder.embed.",
  mask_token: "decoder.maskToken",
  "decoder_blocks.": "decoder.blocks.",
  "decoder_norm.": "decoder.norm.",
  "decoder_pred.": "decoder.pixels.",
};

/**
 * A `rename` for loading a masked autoencoder or a vision transformer whose weights have the names of the timm library,
 * as ImageNet MAE weights do. It drops what these models lack: the class token, position codes and the classifier.
 */
export function fromTimmNames(name: string): string | undefined {
  const place = Object.keys(PLACES).find((prefix) => name.startsWith(prefix));
  if (place === undefined) return undefined;
  const rest = Object.entries(PARTS).reduce((path, [from, to]) => path.replace(from, to), name.slice(place.length));
  return PLACES[place] + rest;
}
