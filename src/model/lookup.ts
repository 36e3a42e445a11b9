const extensions = ['.ts', '.tsx', '.mts', '.cts', '.js', '.jsx', '.mjs', '.cjs', '.json'];

/**
 * Finds a module by a name as an import could write it: with `./`, with no extension, as `.js` for TypeScript,
 * or as a folder with an index. The Node engine and a push's `catalog` both use this, so that they agree.
 */
export function lookUp<T>(modules: ReadonlyMap<string, T>, name: string): T | undefined {
  const stem = name.replace(/^\.(\/|$)/, '');
  const directory = stem === '' || stem.endsWith('/') ? stem : `${stem}/`;
  const spellings = [
    stem,
    stem.replace(/\.([cm]?)js$/, '.$1ts'),
    stem.replace(/\.jsx?$/, '.tsx'),
    stem.replace(/\.js$/, '.jsx'),
    ...extensions.map((extension) => stem + extension),
    ...extensions.map((extension) => `${directory}index${extension}`),
  ];
  const found = spellings.find((spelling) => modules.has(spelling));
  return found === undefined ? undefined : modules.get(found);
}
