// Passes a module's `?v=` on to what it imports.
export async function resolve(specifier, context, next) {
  const resolved = await next(specifier, context);
  const { search } = new URL(context.parentURL ?? 'file:');
  return search && specifier.startsWith('./') ? { ...resolved, url: resolved.url + search } : resolved;
}
