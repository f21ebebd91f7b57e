/**
 * What a config with a `_base_` may give for a `Value`: any part of it, a reference to a value of the bases, or an
 * object marked with `_delete_`. Lists and functions replace the base's, so they are given whole.
 */
export type ConfigOverlay<Value> = Value extends readonly unknown[] | ((...parameters: never[]) => unknown) | RegExp
  ? Value
  : Value extends object
    ? { [Key in keyof Value]?: ConfigOverlay<Value[Key]> | `{{_base_.${string}}}` } & { _delete_?: boolean }
    : Value;
