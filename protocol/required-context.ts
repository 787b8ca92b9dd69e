/** `never` is the context of an agent whose type is erased. */
type IsContextOptional<Context> = [Context] extends [never] ? true : undefined extends Context ? true : false;

/** Intersect it with options to make their `context` required, unless `Context` allows `undefined`. */
export type RequiredContext<Context> = IsContextOptional<Context> extends true ? unknown : { context: Context };

/** A last parameter, `options`, that is required if its `context` is. */
export type OptionsParameter<Options, Context> =
  IsContextOptional<Context> extends true ? [options?: Options] : [options: Options];
