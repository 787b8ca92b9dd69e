import type { z } from "zod";
import type { Json } from "../../protocol/content.js";

/** Flattens `T` into a union of `[path, type]` pairs, such as `[".votes[].note?", string]`. */
type Fields<T, Path extends string = ""> = [Json] extends [T]
  ? [Path, Json]
  : T extends (infer Item)[]
    ? Fields<Item, `${Path}[]`>
    : T extends object
      ?
          | [Path, object]
          | { [Key in keyof T & string]: Fields<Required<T>[Key], FieldPath<T, Key, Path>> }[keyof T & string]
      : [Path, T];

type FieldPath<T, Key extends keyof T & string, Path extends string> =
  object extends Pick<T, Key> ? `${Path}.${Key}?` : `${Path}.${Key}`;

/** `infer` makes the compiler print the pairs rather than the name of this alias. */
type Mismatches<A, B> = Exclude<Fields<A>, Fields<B>> | Exclude<Fields<B>, Fields<A>> extends infer Field
  ? Field
  : never;

type RequireExact<A, B> = [Mismatches<A, B>] extends [never] ? unknown : { mismatches: Mismatches<A, B> };

/**
 * `exactSchema<T>()(schema)` returns `schema`, and compiles only if it describes exactly `T`. The error lists the
 * paths that differ. `satisfies z.ZodType<T>` is weaker: it accepts extra fields and missing optional ones.
 */
export const exactSchema =
  <T>() =>
  <Schema extends z.ZodType<unknown>>(schema: Schema & NoInfer<RequireExact<T, z.output<Schema>>>): Schema =>
    schema;
