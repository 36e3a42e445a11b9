type Method = (...args: unknown[]) => unknown;

/** Has `change` give the arguments of each call of a method, until the returned function is called. */
export function intercept(owner: object, name: string, change: (args: unknown[]) => unknown[]): () => void {
  const methods = owner as Record<string, Method | undefined>;
  const original = methods[name];
  if (typeof original !== 'function') return () => {};
  const own = Object.hasOwn(owner, name);
  let changing = true;
  const wrapper = (methods[name] = function (this: unknown, ...args) {
    return original.apply(this, changing ? change(args) : args);
  });
  return () => {
    changing = false;
    // The app may have wrapped the method again.
    if (methods[name] !== wrapper) return;
    if (own) methods[name] = original;
    else delete methods[name];
  };
}

/** Shows `look` the arguments of each call of a method, until the returned function is called. */
export const spy = (owner: object, name: string, look: Method): (() => void) =>
  intercept(owner, name, (args) => (look(...args), args));
