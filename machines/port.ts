/**
 * Stands for an action that reaches the world. It does nothing until `provide()` supplies it, so a chart can
 * be explored and drawn as it is.
 */
export const effect = (): void => {};

/** Stands for work that `provide()` supplies. */
export const unprovided = (name: string) => (): Promise<never> =>
  Promise.reject(new Error(`provide the actor "${name}"`));
