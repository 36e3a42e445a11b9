// `rootswap push` as one file, joined from the parts in dist/. Packages and their copies in vendor/ stay apart.
import fs from 'node:fs';
import path from 'node:path';
import { build, transform } from 'esbuild';

const ownPlaces = (directory) => ({
  name: 'own-places',
  setup({ onLoad, onResolve }) {
    const from = (file) => path.relative(directory, file).replaceAll(path.sep, '/');
    onResolve({ filter: /\.\.\/vendor\// }, ({ path: file, resolveDir }) => ({
      path: from(path.join(resolveDir, file)),
      external: true,
    }));
    // A part finds the files beside it, such as the worker, from its own place.
    onLoad({ filter: /\.js$/ }, async ({ path: file }) => {
      const text = fs.readFileSync(file, 'utf8');
      if (!text.includes('import.meta')) return undefined;
      const { code } = await transform(text, { define: { 'import.meta': 'ownMeta' } });
      const head = `const ownMeta = {
        url: new URL(${JSON.stringify(from(file))}, import.meta.url).href,
        resolve: (to) => (to.startsWith('.') ? new URL(to, ownMeta.url).href : import.meta.resolve(to)),
      };`;
      return { contents: `${head}\n${code}` };
    });
  },
});

export async function joinPush(projectDir) {
  const directory = path.join(projectDir, 'dist/src/cli');
  const contents = fs.readFileSync(path.join(projectDir, 'src/cli/push-alone.ts'), 'utf8');
  await build({
    absWorkingDir: projectDir,
    stdin: { contents, loader: 'ts', resolveDir: directory },
    outfile: path.join(directory, 'push-alone.js'),
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20',
    plugins: [ownPlaces(directory)],
  });
}
