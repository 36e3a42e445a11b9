type Method = (...args: unknown[]) => unknown;

/** Shows `look` the arguments of each call of a method, until the returned function is called. */
export function spy(owner: object, name: string, look: Method): () => void {
  const methods = owner as Record<string, Method | undefined>;
  const original = methods[name];
  if (typeof original !== 'function') return () => {};
  const own = Object.hasOwn(owner, name);
  let looking = true;
  const wrapper = (methods[name] = function (this: unknown, ...args) {
    if (looking) look(...args);
    return original.apply(this, args);
  });
  return () => {
    looking = false;
    // The app may have wrapped the method again.
    if (methods[name] !== wrapper) return;
    if (own) methods[name] = original;
    else delete methods[name];
  };
}
