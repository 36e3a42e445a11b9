// Packages of which rootswap uses a small part go into dist/vendor/, so that an install does not bring the rest:
// their sources, second builds and other platforms' WebAssembly. The sources import them by their own names.
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const entries = {
  'zod/mini': "export * from './src/model/zod.ts';",
  meriyah: "export * from 'meriyah';",
  '@hono/node-server': "export { getRequestListener } from '@hono/node-server';",
  pino: "export { default as pino } from 'pino';",
  // Only its loader. The native parts that this requires are optional dependencies of rootswap's own.
  'oxc-transform': "export * from 'oxc-transform';",
};

const vendored = Object.keys(entries);
const fileOf = (specifier) => `vendor/${specifier.replace('@', '').replace('/', '-')}.js`;

/** Points the imports of vendored packages in a file of `root` at their copies. */
export function withVendored(text, file, root, pathOf = fileOf) {
  return text.replace(
    /(?<=\bfrom |\bimport\(|\bimport\.meta\.resolve\()(['"])([^'"]+)\1/g,
    (whole, _, specifier) => {
      if (!vendored.includes(specifier)) return whole;
      const relative = path.relative(path.dirname(file), path.join(root, pathOf(specifier)));
      return `'${relative.replaceAll(path.sep, '/')}'`;
    },
  );
}

/** For a build that turns each source into one file of dist/. */
export const importVendored = (projectDir) => ({
  name: 'import-vendored',
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, ({ path: file }) => ({
      contents: withVendored(fs.readFileSync(file, 'utf8'), file, projectDir),
      loader: 'ts',
    }));
  },
});

function licenceOf(dir) {
  const { name, version, license } = JSON.parse(fs.readFileSync(path.join(dir, 'package.json'), 'utf8'));
  const file = fs.readdirSync(dir).find((file) => /^licen[cs]e/i.test(file));
  return `## ${name} ${version}\n\n${file ? fs.readFileSync(path.join(dir, file), 'utf8') : license}\n`;
}

export async function vendor(projectDir) {
  const packages = new Set();
  for (const [specifier, contents] of Object.entries(entries)) {
    const { metafile } = await build({
      absWorkingDir: projectDir,
      stdin: { contents, resolveDir: projectDir },
      outfile: path.join('dist', fileOf(specifier)),
      bundle: true,
      minify: true,
      format: 'esm',
      platform: 'node',
      target: 'node20',
      metafile: true,
      // pino is CommonJS, and requires Node's own modules.
      ...(specifier === 'pino' && {
        banner: {
          js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);",
        },
      }),
    });
    for (const input of Object.keys(metafile.inputs)) {
      const [dir] = /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input) ?? [];
      if (dir) packages.add(path.resolve(projectDir, dir));
    }
  }
  fs.writeFileSync(
    path.join(projectDir, 'dist/vendor/licenses.txt'),
    [...packages].map(licenceOf).join('\n'),
  );
}
