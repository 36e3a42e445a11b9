/** Ends a piece of state. If `init` returned a promise, it gets what that resolved to. */
export type Disposer<T> = (value: Awaited<T>) => unknown;

/** The step between one version of a state and the version before. Each returns a new value. */
export interface Migration {
  // The earlier shapes of a state are gone from the code, so only their author can name them.
  /* eslint-disable @typescript-eslint/no-explicit-any */
  up?: ((previous: any) => unknown) | undefined;
  down?: ((current: any) => unknown) | undefined;
  /* eslint-enable @typescript-eslint/no-explicit-any */
}

export interface StateOptions<T> {
  /** Runs when no live generation uses the state. */
  dispose?: Disposer<T> | undefined;
  /**
   * Makes the value anew with this code's classes, whenever the module is loaded again. It runs more than once,
   * so it must leave `old` alone and start nothing. It may be async only if `init` is.
   */
  revive?: ((old: Awaited<T>) => NoInfer<T | Awaited<T>>) | undefined;
  /** A whole number from 1. Default 1. */
  version?: number | undefined;
  /** By version: `migrations[2].up` makes version 2 of version 1, and `migrations[2].down` undoes that. */
  migrations?: Readonly<Record<number, Migration>> | undefined;
}

export type Cleanup = (() => unknown) | Disposable | AsyncDisposable;

/** Its signal fires when the module is replaced, just before the clean-up. */
export type Activation = (signal: AbortSignal) => Cleanup | void | Promise<Cleanup | void>;

export interface ProbeOptions {
  /** Default: what is left of the push's `prepareTimeoutMs`. */
  timeoutMs?: number | undefined;
}
